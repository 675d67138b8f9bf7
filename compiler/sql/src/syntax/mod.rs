//! Reading a statement's text: tokens, the parser, and its errors.

mod distribution;
mod nesting;
mod respell;
mod tokens;
mod tree;

pub use distribution::DistributionClause;
pub use respell::{distinct_keys, excluding, split_window_name, written_operator};
use shardlift_plan::{Error, MAX_DEPTH, Result, SqlState};
use sqlparser::ast::{self, Ident};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{IsOptional, Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};
pub use tree::{
    column_name, direction, function_name, is_default, name_position, plain_arguments, plain_call,
    position, relation_name, simple_name, unnested,
};

use crate::error::{error, too_deep, unsupported};

static DIALECT: PostgreSqlDialect = PostgreSqlDialect {};

/// Lower trees are dropped within the stack that the parser and the binder keep in reserve.
const LOW_TREE: usize = 200;

/// Calls `read` at the first token of `text`, on a stack that suffices for its syntax tree.
pub fn read<T>(text: &str, read: impl FnOnce(&mut Syntax) -> Result<T>) -> Result<T> {
    let tokens = respell::all(tokens::tokenize(text)?)?;
    nesting::check_uncounted(&tokens)?;
    let height = nesting::height(&tokens)?;
    let run = || read(&mut Syntax::new(text, tokens));
    // Only the pages that get touched cost memory.
    if height <= LOW_TREE { run() } else { stacker::grow((128 << 20) + 512 * height, run) }
}

/// The byte offset at which a token starts.
pub fn offset(span: Span) -> usize {
    span.start.column as usize
}

/// A place in a statement's tokens.
pub struct Syntax<'a> {
    pub text: &'a str,
    parser: Parser<'static>,
}

fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&DIALECT).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens)
}

impl<'a> Syntax<'a> {
    fn new(text: &'a str, tokens: Vec<TokenWithSpan>) -> Self {
        Self { text, parser: parser(tokens) }
    }

    /// The position of the next token.
    pub fn at(&self) -> usize {
        match self.parser.peek_token_ref() {
            TokenWithSpan { token: Token::EOF, .. } => self.text.trim_end().len(),
            next => offset(next.span),
        }
    }

    /// The position just after the last token read.
    pub fn end(&self) -> usize {
        // A FROM clause that was written first has been moved.
        let read =
            (0..self.parser.index()).map(|index| self.parser.token_at(index).span.end.column);
        read.max().unwrap_or(0) as usize
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.parser.peek_nth_token_ref(ahead).token
    }

    pub fn peek_word(&self, ahead: usize) -> Option<&str> {
        tokens::word(self.parser.peek_nth_token_ref(ahead))
    }

    pub fn next(&mut self) -> Token {
        self.parser.next_token().token
    }

    /// Moves past these lower-case words, if all of them come next.
    pub fn eat(&mut self, words: &str) -> bool {
        let found =
            words.split(' ').zip(0..).all(|(word, index)| self.peek_word(index) == Some(word));
        if found {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        found
    }

    pub fn eat_token(&mut self, token: Token) -> bool {
        self.parser.consume_token(&token)
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn expect_token(&mut self, token: Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Runs one of sqlparser's productions.
    pub fn parse<T>(
        &mut self,
        production: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T> {
        production(&mut self.parser).map_err(|fault| self.explain(fault))
    }

    pub fn query(&mut self) -> Result<Box<ast::Query>> {
        self.parse(Parser::parse_query)
    }

    /// The name of a table or view, perhaps with its schema.
    pub fn object_name(&mut self) -> Result<ast::ObjectName> {
        let name = self.parse(|parser| parser.parse_object_name(false))?;
        simple_name(relation_name(&name)?)?;
        Ok(name)
    }

    /// A name of one part.
    pub fn name(&mut self) -> Result<Ident> {
        let name = self.parse(Parser::parse_identifier)?;
        simple_name(&name)?;
        Ok(name)
    }

    /// Items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(a, b, ...)`, or nothing.
    pub fn optional_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if !self.eat_token(Token::LParen) {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect_token(Token::RParen).map(|()| items)
    }

    /// A word or a number, with or without single quotes.
    pub fn plain_text(&mut self) -> Result<String> {
        let text = match self.peek(0) {
            Token::Word(word) => word.value.clone(),
            Token::SingleQuotedString(text) | Token::Number(text, _) => text.clone(),
            _ => return Err(self.unexpected()),
        };
        self.next();
        Ok(text)
    }

    pub fn string(&mut self) -> Result<String> {
        let (at, message) = (self.at(), "syntax error: expected a string in single quotes");
        match self.next() {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Ok(text),
            _ => Err(error(SqlState::SYNTAX_ERROR, at, message)),
        }
    }

    /// What `read` gives, and the text that it has read.
    pub fn with_text<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, &'a str)> {
        let (start, value) = (self.at(), read(self)?);
        let text = self.text.get(start..self.end());
        Ok((value, text.ok_or_else(|| Error::internal("a clause has no text"))?))
    }

    fn tokens_from(&self, first: usize) -> impl Iterator<Item = &TokenWithSpan> {
        (first..).map(|index| self.parser.token_at(index)).take_while(|it| **it != Token::EOF)
    }

    /// The words, quoted or not, that are yet to be read.
    pub fn words(&self) -> Vec<String> {
        let words = self.tokens_from(self.parser.index()).filter_map(|it| match &it.token {
            Token::Word(word) => Some(word.value.clone()),
            _ => None,
        });
        words.collect()
    }

    /// Every `$1` and its like in the statement.
    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.tokens_from(0).filter_map(|it| match &it.token {
            Token::Placeholder(name) => Some(&**name),
            _ => None,
        })
    }

    /// `(a, b, ...)`
    pub fn names(&mut self) -> Result<Vec<Ident>> {
        self.parse(|parser| parser.parse_parenthesized_column_list(IsOptional::Mandatory, false))
    }

    /// Takes the distribution clause out of the tokens yet to be read, wherever it stands.
    pub fn take_distribution(&mut self) -> Result<Option<DistributionClause>> {
        let read = self.parser.index();
        let mut tokens = self.take_tokens();
        let mut unread = tokens.split_off(read.min(tokens.len()));
        let clause = distribution::extract(&mut unread);
        tokens.append(&mut unread);
        self.parser = parser(tokens);
        (0..read).for_each(|_| self.parser.advance_token());
        clause.map(|clause| distribution::parse(Self::new(self.text, clause))).transpose()
    }

    fn take_tokens(&mut self) -> Vec<TokenWithSpan> {
        std::mem::replace(&mut self.parser, parser(Vec::new())).into_tokens()
    }

    /// Checks that the statement ends here.
    pub fn finish(&mut self) -> Result<()> {
        let mut ended = false;
        while self.eat_token(Token::SemiColon) {
            ended = true;
        }
        match self.peek(0) {
            Token::EOF => Ok(()),
            _ if ended => {
                Err(error(SqlState::SYNTAX_ERROR, self.at(), "expected only one statement"))
            }
            _ => Err(self.unexpected()),
        }
    }

    /// The error for a next token that no rule of ours takes. If sqlparser knows the statement,
    /// it is SQL that we lack. If not, it is a mistake.
    pub fn unexpected(&mut self) -> Error {
        let (at, index) = (self.at(), self.parser.index());
        let (mistake, token) = (self.syntax_error(at), self.peek(0).to_string().to_uppercase());
        self.parser = parser(self.take_tokens());
        let command = self.parser.peek_token_ref().to_string().to_uppercase();
        match self.parser.parse_statement() {
            Err(fault) if index == 0 => self.explain(fault),
            Ok(_) if index == 0 => unsupported(at, command),
            Ok(_) if matches!(self.peek(0), Token::EOF | Token::SemiColon) => match index {
                1 => unsupported(at, format_args!("{command} {token}")),
                _ => unsupported(at, format_args!("{token} in this {command} statement")),
            },
            _ => mistake,
        }
    }

    fn explain(&self, fault: ParserError) -> Error {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = fault
        else {
            return too_deep();
        };
        // sqlparser gives the position only as a part of its message.
        let located = message.rsplit_once(" at Line: 1, Column: ");
        let at = match located.and_then(|(_, column)| column.parse().ok()) {
            Some(at) => at,
            None if message.ends_with("EOF") => self.text.trim_end().len(),
            None => self.at(),
        };
        let expected = message.strip_prefix("Expected: ").and_then(|it| it.split_once(", found"));
        match expected {
            Some((expected, _)) => {
                self.syntax_error(at).with_detail(format!("Expected {expected}."))
            }
            None => self.syntax_error(at),
        }
    }

    fn syntax_error(&self, at: usize) -> Error {
        let token = self.tokens_from(0).find(|it| offset(it.span) == at);
        let message = match token.and_then(|it| self.text.get(at..it.span.end.column as usize)) {
            Some(token) => format!("syntax error at or near \"{token:.100}\""),
            None => "syntax error at end of input".into(),
        };
        error(SqlState::SYNTAX_ERROR, at, message)
    }
}
