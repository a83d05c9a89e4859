//! Error responses: their JSON bodies and HTTP statuses.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::runtime::error::{Error, ErrorKind};

/// Why a request was not carried out.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(super) struct ApiError {
    pub code: ErrorCode,
    /// For people. It may quote the request's data.
    pub message: String,
}

/// A stable name for a kind of error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(super) enum ErrorCode {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Timeout,
    RunConflict,
    TooLarge,
    Data,
    Render,
    Budget,
    Target,
    TooManyRuns,
    Internal,
    Source,
    Cache,
    Ledger,
}

/// The body of every answer that is not a success.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Failure")]
pub(super) struct ErrorBody {
    error: ApiError,
}

impl ErrorCode {
    pub fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Timeout => StatusCode::REQUEST_TIMEOUT,
            Self::RunConflict => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Data | Self::Render | Self::Budget | Self::Target => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooManyRuns => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Source => StatusCode::BAD_GATEWAY,
            Self::Cache | Self::Ledger => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The name used in JSON, such as `not-found`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl ApiError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> ApiError {
        ApiError { code, message: message.into() }
    }
}

pub(super) fn bad_request(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::BadRequest, message)
}

pub(super) fn not_found(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::NotFound, message)
}

impl From<Error> for ApiError {
    fn from(error: Error) -> ApiError {
        let code = match error.kind() {
            ErrorKind::NotFound => ErrorCode::NotFound,
            ErrorKind::Data => ErrorCode::Data,
            ErrorKind::Render => ErrorCode::Render,
            ErrorKind::Budget => ErrorCode::Budget,
            ErrorKind::Target => ErrorCode::Target,
            ErrorKind::Source | ErrorKind::Model => ErrorCode::Source,
            ErrorKind::Cache => ErrorCode::Cache,
            ErrorKind::Ledger => ErrorCode::Ledger,
            ErrorKind::Compile | ErrorKind::Plan | ErrorKind::Incompatible | ErrorKind::Setup => {
                ErrorCode::Internal
            }
        };
        ApiError::new(code, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = self.code;
        let mut response = (code.status(), json(&ErrorBody { error: self })).into_response();
        response.extensions_mut().insert(code);
        if code == ErrorCode::Unauthorized {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if code == ErrorCode::TooManyRuns {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub(super) fn json(value: &impl Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
        // An error's own body is two strings, so this recurses only once.
        Err(error) => {
            ApiError::new(ErrorCode::Internal, format!("cannot write the answer: {error}")).into_response()
        }
    }
}
