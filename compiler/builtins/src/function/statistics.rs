//! The results of statistical aggregates, from the [`Moments`] of their values.
//!
//! A function of two variables has SQL's `y` first, and so in the moments' `x`.

use super::{Definition, define};
use crate::group::Moments;

macro_rules! of_moments {
    ($($name:literal: |$m:ident| $result:expr,)*) => {
        pub(super) const FUNCTIONS: &[Definition] = &[$(
            define(concat!("finish_", $name), |text: &str| -> Option<f64> {
                let $m = Moments::from_text(text);
                $result
            })
            .internal(),
        )*];
    };
}

of_moments! {
    "var_pop": |m| Some(m.xx / m.count),
    "var_samp": |m| of_sample(m.xx, m),
    "variance": |m| of_sample(m.xx, m),
    "stddev_pop": |m| Some((m.xx / m.count).sqrt()),
    "stddev_samp": |m| of_sample(m.xx, m).map(f64::sqrt),
    "stddev": |m| of_sample(m.xx, m).map(f64::sqrt),
    "covar_pop": |m| Some(m.xy / m.count),
    "covar_samp": |m| of_sample(m.xy, m),
    "corr": |m| (m.xx != 0.0 && m.yy != 0.0).then(|| (m.xy / (m.xx.sqrt() * m.yy.sqrt())).clamp(-1.0, 1.0)),
    "regr_avgx": |m| Some(m.mean_y),
    "regr_avgy": |m| Some(m.mean_x),
    "regr_sxx": |m| Some(m.yy),
    "regr_syy": |m| Some(m.xx),
    "regr_sxy": |m| Some(m.xy),
    "regr_slope": |m| slope(m),
    "regr_intercept": |m| slope(m).map(|slope| m.mean_x - slope * m.mean_y),
    "regr_r2": |m| slope(m).map(|slope| if m.xx == 0.0 { 1.0 } else { slope * m.xy / m.xx }),
}

fn of_sample(sum: f64, moments: Moments) -> Option<f64> {
    (moments.count > 1.0).then(|| sum / (moments.count - 1.0))
}

fn slope(moments: Moments) -> Option<f64> {
    (moments.yy != 0.0).then(|| moments.xy / moments.yy)
}
