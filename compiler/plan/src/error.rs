//! The one error type, with the parts of a PostgreSQL error report.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A five-character SQLSTATE code, as PostgreSQL assigns them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SqlState([u8; 5]);

macro_rules! sql_states {
    ($($name:ident = $code:literal,)*) => {
        impl SqlState {
            $(pub const $name: Self = Self(*$code);)*
        }
    };
}

sql_states! {
    UNABLE_TO_CONNECT = b"08001",
    CONNECTION_FAILURE = b"08006",
    TRANSACTION_IN_DOUBT = b"08007",
    PROTOCOL_VIOLATION = b"08P01",
    NOT_SUPPORTED = b"0A000",
    CARDINALITY_VIOLATION = b"21000",
    DATA_EXCEPTION = b"22000",
    STRING_TOO_LONG = b"22001",
    OUT_OF_RANGE = b"22003",
    NULL_NOT_ALLOWED = b"22004",
    INVALID_DATETIME_FORMAT = b"22007",
    DATETIME_OVERFLOW = b"22008",
    INVALID_ZONE_OFFSET = b"22009",
    SUBSTRING_ERROR = b"22011",
    DIVISION_BY_ZERO = b"22012",
    INVALID_REGULAR_EXPRESSION = b"2201B",
    INVALID_FRAME_OFFSET = b"22013",
    INVALID_NTILE = b"22014",
    INVALID_NTH_VALUE = b"22016",
    INVALID_LOG_ARGUMENT = b"2201E",
    INVALID_POWER_ARGUMENT = b"2201F",
    INVALID_BUCKET_ARGUMENT = b"2201G",
    INVALID_LIMIT = b"2201W",
    INVALID_OFFSET = b"2201X",
    INVALID_ENCODING = b"22021",
    INVALID_PARAMETER = b"22023",
    INVALID_ESCAPE = b"22025",
    SUBSCRIPT_ERROR = b"2202E",
    INVALID_TEXT = b"22P02",
    INVALID_BINARY = b"22P03",
    BAD_FILE_FORMAT = b"22P04",
    NOT_NULL_VIOLATION = b"23502",
    UNIQUE_VIOLATION = b"23505",
    CHECK_VIOLATION = b"23514",
    ACTIVE_TRANSACTION = b"25001",
    READ_ONLY_TRANSACTION = b"25006",
    NO_TRANSACTION = b"25P01",
    FAILED_TRANSACTION = b"25P02",
    INVALID_AUTHORIZATION = b"28000",
    INVALID_PASSWORD = b"28P01",
    IDLE_TRANSACTION_TIMEOUT = b"25P03",
    DEPENDENT_OBJECTS = b"2BP01",
    UNDEFINED_CURSOR = b"34000",
    EXTERNAL_FAILURE = b"38000",
    UNDEFINED_SAVEPOINT = b"3B001",
    UNDEFINED_STATEMENT = b"26000",
    UNDEFINED_SCHEMA = b"3F000",
    SERIALIZATION_FAILURE = b"40001",
    INSUFFICIENT_PRIVILEGE = b"42501",
    SYNTAX_ERROR = b"42601",
    DUPLICATE_COLUMN = b"42701",
    AMBIGUOUS_COLUMN = b"42702",
    UNDEFINED_COLUMN = b"42703",
    UNDEFINED_OBJECT = b"42704",
    DUPLICATE_OBJECT = b"42710",
    DUPLICATE_ALIAS = b"42712",
    GROUPING_ERROR = b"42803",
    TYPE_MISMATCH = b"42804",
    WRONG_OBJECT_TYPE = b"42809",
    CANNOT_CAST = b"42846",
    UNDEFINED_FUNCTION = b"42883",
    AMBIGUOUS_FUNCTION = b"42725",
    RESERVED_NAME = b"42939",
    UNDEFINED_TABLE = b"42P01",
    DUPLICATE_CURSOR = b"42P03",
    DUPLICATE_SCHEMA = b"42P06",
    UNDEFINED_PARAMETER = b"42P02",
    DUPLICATE_STATEMENT = b"42P05",
    DUPLICATE_TABLE = b"42P07",
    INVALID_COLUMN_REFERENCE = b"42P10",
    INVALID_TABLE_DEFINITION = b"42P16",
    INVALID_DEFINITION = b"42P17",
    INDETERMINATE_TYPE = b"42P18",
    INVALID_RECURSION = b"42P19",
    WINDOWING_ERROR = b"42P20",
    TOO_MANY_CONNECTIONS = b"53300",
    TOO_MANY_COLUMNS = b"54011",
    TOO_MANY_ARGUMENTS = b"54023",
    INSUFFICIENT_RESOURCES = b"53000",
    DISK_FULL = b"53100",
    OUT_OF_MEMORY = b"53200",
    SPILL_LIMIT_EXCEEDED = b"53400",
    LIMIT_EXCEEDED = b"54000",
    TOO_COMPLEX = b"54001",
    WRONG_STATE = b"55000",
    OBJECT_IN_USE = b"55006",
    READ_ONLY_PARAMETER = b"55P02",
    CANCELED = b"57014",
    SHUTDOWN = b"57P01",
    STALE = b"72000",
    IO_ERROR = b"58030",
    UNDEFINED_FILE = b"58P01",
    DUPLICATE_FILE = b"58P02",
    INTERNAL = b"XX000",
    DATA_CORRUPTED = b"XX001",
}

impl SqlState {
    /// A code that another process has sent.
    pub fn parse(code: &str) -> Option<Self> {
        let code: [u8; 5] = code.as_bytes().try_into().ok()?;
        code.iter().all(u8::is_ascii_alphanumeric).then_some(Self(code))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or("XX000")
    }
}

impl fmt::Display for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a statement failed. Boxed, so that a `Result` stays small.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Report {
    code: SqlState,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    position: Option<usize>,
}

impl Error {
    /// `message` is one lower-case line that names the object.
    pub fn new(code: SqlState, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Report { code, message, detail: None, hint: None, position: None }))
    }

    /// "`what` is not supported".
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(SqlState::NOT_SUPPORTED, format!("{what} is not supported"))
    }

    /// A bug of ours.
    pub fn internal(what: impl fmt::Display) -> Self {
        Self::new(SqlState::INTERNAL, format!("internal error: {what}"))
    }

    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Points at a byte offset in the statement's text. The first position given is the most
    /// precise one, and stays.
    pub fn at(mut self, position: usize) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    /// For errors in text that the user did not just type, such as a view's definition.
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }

    /// Calls something by the name that the user knows it by.
    pub fn renaming(mut self, own: &str, known: &str) -> Self {
        let Report { message, detail, hint, .. } = &mut *self.0;
        [message].into_iter().chain(detail).chain(hint).for_each(|it| *it = it.replace(own, known));
        self
    }

    pub fn code(&self) -> SqlState {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn position(&self) -> Option<usize> {
        self.0.position
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
