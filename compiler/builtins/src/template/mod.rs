//! The templates of `to_char`, `to_date`, `to_timestamp` and `to_number`.

mod number;
mod read_time;
mod time;
mod write_time;

pub use number::NumberTemplate;
use shardlift_plan::{Error, Result, SqlState};
pub use time::TimeTemplate;
pub use write_time::Moment;

/// The most bytes in a template.
const LONGEST: usize = 32 << 10;

enum Token<'a, K> {
    /// With its spelling.
    Keyword(K, &'a str),
    Letter {
        letter: char,
        in_quotes: bool,
    },
}

/// Splits a template at the first of the `keywords` that fits at each place. They are written in
/// upper or in lower case, and those that are `capitalized` also with a capital.
fn tokenize<'a, K: Copy>(
    mut text: &'a str,
    keywords: &[(&str, K)],
    capitalized: impl Fn(K) -> bool,
) -> Result<Vec<Token<'a, K>>> {
    if text.len() > LONGEST {
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, "template is longer than 32 kB"));
    }
    let (mut tokens, mut in_quotes) = (Vec::new(), false);
    loop {
        let keyword = keywords.iter().filter(|_| !in_quotes).find_map(|&(name, keyword)| {
            let spelling = text.get(..name.len()).filter(|it| it.eq_ignore_ascii_case(name))?;
            let is_lower = |text: &str| !text.bytes().any(|byte| byte.is_ascii_uppercase());
            let fits = spelling == name || is_lower(&spelling[usize::from(capitalized(keyword))..]);
            fits.then_some((keyword, spelling))
        });
        if let Some((keyword, spelling)) = keyword {
            tokens.push(Token::Keyword(keyword, spelling));
            text = &text[spelling.len()..];
            continue;
        }
        let mut letters = text.chars();
        match letters.next() {
            None => return Ok(tokens),
            Some('"') => in_quotes = !in_quotes,
            Some('\\') if in_quotes || letters.as_str().starts_with('"') => {
                tokens.push(Token::Letter { letter: letters.next().unwrap_or('\\'), in_quotes });
            }
            Some(letter) => tokens.push(Token::Letter { letter, in_quotes }),
        }
        text = letters.as_str();
    }
}

/// The English ending of an ordinal number.
fn ordinal_ending(number: u128, upper: bool) -> &'static str {
    let index = match (number / 10 % 10, number % 10) {
        (1, _) | (_, 4..) => 0,
        (_, last) => last as usize,
    };
    (if upper { ["TH", "ST", "ND", "RD"] } else { ["th", "st", "nd", "rd"] })[index]
}
