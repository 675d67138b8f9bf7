//! Chooses among the readings that a column's values leave open, by the options and the other columns.

use shardlift_plan::{DataType, Error, Result, SqlState};

use super::array::Spelling;
use super::profile::{Numbers, ORDERS, Profile};
use super::{as_misfit, shown};
use crate::files::options::Options;

/// The one of some readings that is left, if only one is.
fn only<T>(readings: &[Option<T>]) -> Option<usize> {
    let mut left = (0..readings.len()).filter(|&at| readings[at].is_some());
    left.next().filter(|_| left.next().is_none())
}

/// The choice that all make, if any makes one.
fn unanimous(mut choices: impl Iterator<Item = usize>) -> Option<usize> {
    choices.next().filter(|&first| choices.all(|other| other == first))
}

/// What the options and all columns together say of how the files write numbers and dates.
pub struct Evidence {
    stated_comma: Option<bool>,
    shown_comma: Option<bool>,
    order: Option<usize>,
    delimiter: Option<u8>,
    /// Each is a remark, and the columns that it holds for.
    remarks: Vec<(String, Vec<String>)>,
}

impl Evidence {
    pub fn of<'a>(
        profiles: impl Iterator<Item = &'a Profile> + Clone,
        options: &Options,
        delimiter: Option<u8>,
    ) -> Self {
        Self {
            stated_comma: options.decimal_comma.or(delimiter.is_none().then_some(false)),
            shown_comma: unanimous(profiles.clone().filter_map(|it| only(&it.numbers)))
                .map(|at| at == 1),
            order: unanimous(profiles.filter_map(|it| only(&it.moments))),
            delimiter,
            remarks: Vec::new(),
        }
    }

    pub fn decide(&mut self, column: &str, profile: &Profile) -> (Result<DataType>, Spelling) {
        let mut spelling = Spelling { is_inferred: true, ..Spelling::default() };
        let ty = match () {
            _ if profile.values == 0 => {
                return (
                    Ok(DataType::Text),
                    Spelling { is_unseen: profile.is_partial, ..spelling },
                );
            }
            _ if profile.is_boolean => Ok(DataType::Boolean),
            _ if profile.is_time => Ok(DataType::Time),
            _ if profile.numbers.iter().any(Option::is_some) => {
                self.number(column, profile, &mut spelling)
            }
            _ => self.moment(column, profile, &mut spelling),
        };
        // The rest of the file may settle what its start leaves open.
        let ty = ty.map_err(|error| if profile.is_partial { as_misfit(error) } else { error });
        match (&ty, &profile.missing_mark, &profile.spoiler) {
            (Ok(DataType::Text), _, spoiler) if 2 * profile.typed_values >= profile.values => {
                let cause = match spoiler {
                    Some(value) => format!("the value {}", shown(value)),
                    None => "a mix of spellings".to_owned(),
                };
                self.remark(format!("{cause} makes text of"), column);
            }
            (Ok(DataType::Text), ..)
                if profile.typed_values + profile.near_numbers == profile.values =>
            {
                let remark = "numbers with a unit or in quotes are text, and compare as text, in";
                self.remark(remark.to_owned(), column);
            }
            (Ok(DataType::Text) | Err(_), ..) | (_, None, _) => {}
            (_, Some(mark), _) => {
                self.remark(format!("{} is read as NULL in", shown(mark)), column)
            }
        }
        (ty, spelling)
    }

    fn number(
        &mut self,
        column: &str,
        profile: &Profile,
        spelling: &mut Spelling,
    ) -> Result<DataType> {
        let own = only(&profile.numbers).map(|at| at == 1);
        spelling.decimal_comma =
            match (self.stated_comma.or(own).or(self.shown_comma), &profile.disputed) {
                (Some(comma), _) => comma,
                (None, None) => false,
                (None, Some(value)) if value.contains('.') && self.delimiter != Some(b';') => false,
                (None, Some(value)) if self.delimiter == Some(b',') && value.contains(',') => {
                    self.remark(
                        "a comma is read as a separator of thousands in".to_owned(),
                        column,
                    );
                    false
                }
                (None, Some(value)) => {
                    return Err(ambiguous(column, value, "have a fraction or be in the thousands")
                        .with_hint("Use the option decimal_separator => '.' or ','."));
                }
            };
        if own == Some(true) && self.stated_comma.is_none() && self.delimiter == Some(b',') {
            self.remark("a comma is read as the decimal separator in".to_owned(), column);
        }
        let numbers = profile.numbers[usize::from(spelling.decimal_comma)];
        Ok(numbers.and_then(Numbers::ty).unwrap_or(DataType::Text))
    }

    fn moment(
        &mut self,
        column: &str,
        profile: &Profile,
        spelling: &mut Spelling,
    ) -> Result<DataType> {
        let fits = |at: &usize| profile.moments[*at].is_some();
        let Some(first) = (0..ORDERS.len()).find(fits) else { return Ok(DataType::Text) };
        let chosen = match (only(&profile.moments).or(self.order.filter(fits)), &profile.disputed) {
            (Some(chosen), _) => chosen,
            (None, None) => first,
            // No country writes the month first with points.
            (None, Some(value)) if value.bytes().take(3).any(|it| it == b'.') && fits(&1) => 1,
            (None, Some(value)) => {
                return Err(ambiguous(column, value, "have its day or its month first")
                    .with_hint("Use the option date_order => 'dmy', 'mdy' or 'ymd'."));
            }
        };
        let moments = profile.moments[chosen].unwrap_or_default();
        if moments.has_short_year {
            self.remark(
                "a year of two digits is read as one from 1970 to 2069 in".to_owned(),
                column,
            );
        }
        spelling.order = (profile.disputed.is_some() || only(&profile.moments).is_some())
            .then_some(ORDERS[chosen]);
        Ok(moments.ty())
    }

    fn remark(&mut self, remark: String, column: &str) {
        let column = format!("\"{column}\"");
        match self.remarks.iter_mut().find(|(known, _)| *known == remark) {
            Some((_, columns)) => columns.push(column),
            None => self.remarks.push((remark, vec![column])),
        }
    }

    pub fn notices(self) -> impl Iterator<Item = String> {
        self.remarks.into_iter().map(|(remark, columns)| {
            let noun = if columns.len() == 1 { "column" } else { "columns" };
            format!("{remark} {noun} {}", columns.join(", "))
        })
    }
}

fn ambiguous(column: &str, value: &str, doubt: &str) -> Error {
    let message = format!("value {} in column \"{column}\" may {doubt}", shown(value));
    Error::new(SqlState::BAD_FILE_FORMAT, message)
}
