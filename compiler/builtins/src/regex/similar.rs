//! The patterns of SIMILAR TO.

use shardlift_plan::{Error, Result, SqlState};

/// Appends the regular expression that matches the same whole texts.
pub fn similar_to_regex(pattern: &str, escape: &str, out: &mut String) -> Result<()> {
    if escape.chars().nth(1).is_some() {
        let message = "the escape string must be empty or one character";
        return Err(Error::new(SqlState::INVALID_ESCAPE, message));
    }
    // A class such as `[:alpha:]` nests within a bracket.
    let (mut letters, mut brackets) = (pattern.chars(), 0_usize);
    out.push_str("^(?:");
    while let Some(letter) = letters.next() {
        match letter {
            _ if escape.starts_with(letter) => match letters.next() {
                Some('"') if brackets == 0 => {
                    return Err(Error::unsupported(
                        "an escaped double quote in a SIMILAR TO pattern",
                    ));
                }
                Some(escaped) => out.extend(['\\', escaped]),
                None => {}
            },
            '\\' => out.push_str(r"\\"),
            _ if brackets > 0 || letter == '[' => {
                let opens = letter == '[' && (brackets == 0 || letters.as_str().starts_with(':'));
                brackets = brackets + usize::from(opens) - usize::from(letter == ']');
                out.push(letter);
            }
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
    }
    out.push_str(")$");
    Ok(())
}
