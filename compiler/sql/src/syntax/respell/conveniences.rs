//! DuckDB's FROM before SELECT and `* EXCLUDE`, respelled in forms that PostgreSQL's grammar has.

use sqlparser::ast::{self, Expr, Ident};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::plain_arguments;
use crate::syntax::tokens::{is_among, word};

/// `t.* EXCLUDE (a)` becomes a call `t.exclude(a)`, whose name has quotes that nobody can write.
const MARK: char = '[';

/// Statements in which a query may stand outside parentheses.
const WITH_QUERIES: &[&str] = &[
    "create",
    "describe",
    "explain",
    "from",
    "insert",
    "prepare",
    "select",
    "summarize",
    "values",
    "with",
];
/// Words that may be followed by a FROM that starts no query, also inside their parentheses.
const WITH_OWN_FROM: &[&str] =
    &["delete", "extract", "overlay", "select", "substr", "substring", "trim", "update"];
pub(super) const SET_OPERATORS: &[&str] = &["union", "intersect", "except"];
pub(super) const AFTER_FROM: &[&str] = &[
    "where",
    "group",
    "having",
    "window",
    "qualify",
    "order",
    "limit",
    "offset",
    "fetch",
    "distributed",
    "distribute",
    "returning",
];

pub fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if tokens.iter().any(|token| word(token) == Some("exclude")) {
        tokens = with_exclusions_as_calls(tokens);
    }
    let starts = leading_froms(&tokens);
    if starts.is_empty() { tokens } else { with_select_first(tokens, &starts) }
}

/// The table and the columns of what was written as `table.* EXCLUDE (columns)`.
pub fn excluding(expr: &Expr) -> Option<(Option<&Ident>, Vec<&Expr>)> {
    let Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. }) = expr
    else {
        return None;
    };
    let mut parts = name.0.iter().rev().filter_map(|part| part.as_ident());
    parts.next().filter(|name| name.quote_style == Some(MARK))?;
    Some((parts.next(), plain_arguments(&list.args)?))
}

fn with_exclusions_as_calls(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let follows_star = matches!(&respelled[..], [.., before, star] if *star == Token::Mul
            && (matches!(before.token, Token::Comma | Token::Period) || is_among(before, &["select", "distinct", "all"])));
        if !follows_star || word(&token) != Some("exclude") {
            respelled.push(token);
            continue;
        }
        let here = |new| TokenWithSpan::new(new, token.span);
        respelled.pop();
        respelled.push(here(Token::make_word("exclude", Some(MARK))));
        if let Some(name) = tokens.next_if(|next| *next != Token::LParen) {
            respelled.extend([here(Token::LParen), name, here(Token::RParen)]);
        }
    }
    respelled
}

/// The positions of the FROMs that start a query.
fn leading_froms(tokens: &[TokenWithSpan]) -> Vec<usize> {
    let (mut starts, mut outer) = (Vec::new(), Vec::new());
    let mut may_start =
        tokens.first().is_some_and(|it| *it == Token::LParen || is_among(it, WITH_QUERIES));
    for (index, token) in tokens.iter().enumerate() {
        let after = |words| index > 0 && is_among(&tokens[index - 1], words);
        match &token.token {
            Token::LParen => {
                let is_call = after(WITH_OWN_FROM) && !after(&["select"]);
                outer.push(std::mem::replace(&mut may_start, !is_call));
            }
            Token::RParen => may_start = outer.pop().unwrap_or(false),
            Token::Word(_) if index > 0 && tokens[index - 1] == Token::Period => {}
            Token::Word(_) if is_among(token, SET_OPERATORS) && !after(&["as"]) => may_start = true,
            Token::Word(_) if may_start && word(token) == Some("from") => {
                let compares = after(&["distinct"])
                    && index > 1
                    && is_among(&tokens[index - 2], &["is", "not"]);
                starts.extend((!compares).then_some(index));
                may_start = false;
            }
            Token::Word(_) if may_start => may_start = !is_among(token, WITH_OWN_FROM),
            _ => {}
        }
    }
    starts
}

/// How far a query's clause reaches, when `ends` says what follows it.
fn clause_length(tokens: &[TokenWithSpan], ends: impl Fn(&TokenWithSpan) -> bool) -> usize {
    let mut depth = 0;
    let end = tokens.iter().enumerate().position(|(index, token)| {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        let is_name = index > 0
            && (tokens[index - 1] == Token::Period
                || is_among(&tokens[index - 1], &["as", "within"]));
        depth < 0 || depth == 0 && !is_name && (*token == Token::SemiColon || ends(token))
    });
    end.unwrap_or(tokens.len())
}

fn with_select_first(tokens: Vec<TokenWithSpan>, starts: &[usize]) -> Vec<TokenWithSpan> {
    let ends_list = |it: &TokenWithSpan| is_among(it, AFTER_FROM) || is_among(it, SET_OPERATORS);
    let mut respelled = Vec::with_capacity(tokens.len() + 2 * starts.len());
    // The ranges of tokens yet to be copied, the next one last. A moved clause starts at its FROM.
    let mut pending = vec![(0..tokens.len(), false)];
    while let Some((range, is_moved)) = pending.pop() {
        let first = starts
            .get(starts.partition_point(|&start| start < range.start + usize::from(is_moved)));
        let Some(&from) = first.filter(|from| range.contains(from)) else {
            respelled.extend_from_slice(&tokens[range]);
            continue;
        };
        respelled.extend_from_slice(&tokens[range.start..from]);
        let here = |new| TokenWithSpan::new(new, tokens[from].span);
        respelled.push(here(Token::make_keyword("select")));
        let select = from
            + clause_length(&tokens[from..range.end], |it| {
                ends_list(it) || word(it) == Some("select")
            });
        if select < range.end && word(&tokens[select]) == Some("select") {
            let end = select + clause_length(&tokens[select..range.end], ends_list);
            pending.extend([
                (end..range.end, false),
                (from..select, true),
                (select + 1..end, false),
            ]);
        } else {
            respelled.push(here(Token::Mul));
            pending.push((from..range.end, true));
        }
    }
    respelled
}
