//! Images, documents, audio and video, given as a URL, as base64 or as text.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// File extensions and their media types. The first extension of each type is Converse's name for it.
const EXTENSIONS: [(&str, &str); 26] = [
    ("png", "image/png"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("pdf", "application/pdf"),
    ("txt", "text/plain"),
    ("md", "text/markdown"),
    ("csv", "text/csv"),
    ("html", "text/html"),
    ("htm", "text/html"),
    ("doc", "application/msword"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xls", "application/vnd.ms-excel"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("mp3", "audio/mpeg"),
    ("mp3", "audio/mp3"),
    ("wav", "audio/wav"),
    ("wav", "audio/x-wav"),
    ("flac", "audio/flac"),
    ("ogg", "audio/ogg"),
    ("m4a", "audio/mp4"),
    ("mp4", "video/mp4"),
    ("mov", "video/quicktime"),
    ("webm", "video/webm"),
    ("mkv", "video/x-matroska"),
];

/// An image, a document, audio or video, by URL or as bytes.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Media {
    #[serde(flatten)]
    source: MediaSource,
    /// Such as `image/png`, or `image/*` for a URL that does not say more.
    media_type: String,
    /// A file name or a title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum MediaSource {
    /// Where the provider fetches it.
    Url(String),
    /// Its bytes in base64.
    Data(String),
    /// A text document. The model reads it as text, so it is held decoded, where it can be guarded.
    Text(String),
}

impl Media {
    pub(crate) const ANY_IMAGE: &str = "image/*";

    /// Parses a URL, or an object with `url`, `data` or `text`, and optionally `media_type` and `name`.
    pub(crate) fn from_json(value: &Value) -> Result<Media, String> {
        if let Value::String(url) = value {
            return Media::from_url(url, None, Media::ANY_IMAGE);
        }
        let field = |key: &str| match value.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.as_str())),
            Some(_) => Err(format!("the `{key}` of media must be a string")),
        };
        let media = match (field("url")?, field("data")?, field("text")?, field("media_type")?) {
            (Some(url), None, None, media_type) => Media::from_url(url, media_type, Media::ANY_IMAGE)?,
            (None, Some(data), None, Some(media_type)) => Media::from_base64(data, media_type)?,
            (None, Some(_), None, None) => return Err("media with `data` needs a `media_type`".into()),
            (None, None, Some(text), stated) => Media::from_text(text, stated.unwrap_or("text/plain"))?,
            _ => return Err("media must be a URL, or an object with one of `url`, `data` and `text`".into()),
        };
        Ok(media.named(field("name")?))
    }

    /// The media type comes from a `data:` URL, else `stated`, else the file extension, else `fallback`.
    pub(crate) fn from_url(url: &str, stated: Option<&str>, fallback: &str) -> Result<Media, String> {
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        if scheme.eq_ignore_ascii_case("data") {
            let (media_type, data) = rest.split_once(";base64,").ok_or("a `data:` URL must be in base64")?;
            return Media::from_base64(data, media_type);
        }
        let Some(rest) = rest.strip_prefix("//").filter(|_| !scheme.is_empty()) else {
            return Err("a media URL must start with a scheme, such as `https://`".into());
        };
        let address = rest.split_once(['?', '#']).map_or(rest, |(address, _)| address);
        let (_host, path) = address.split_once('/').unwrap_or_default();
        let guessed = path.rsplit_once('.').and_then(|(_, extension)| Media::type_of_extension(extension));
        Media::new(MediaSource::Url(url.into()), stated.or(guessed).unwrap_or(fallback))
    }

    /// Parses a URL that is known to hold an image, whatever its extension.
    pub(crate) fn from_image_url(url: &str) -> Result<Media, String> {
        let media = Media::from_url(url, None, Media::ANY_IMAGE)?;
        let is_misread = media.url().is_some() && !media.is_image();
        if is_misread { Media::new(media.source, Media::ANY_IMAGE) } else { Ok(media) }
    }

    pub(crate) fn from_base64(data: &str, media_type: &str) -> Result<Media, String> {
        const NOT_BASE64: &str = "the media's data is not base64";
        let digits = data.trim_end_matches('=');
        let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_');
        if digits.len() % 4 == 1 || !digits.bytes().all(is_digit) {
            return Err(NOT_BASE64.into());
        }
        if !is_textual(media_type) {
            return Media::new(MediaSource::Data(data.into()), media_type);
        }
        let bytes = STANDARD_NO_PAD.decode(standard_alphabet(digits).as_bytes()).map_err(|_| NOT_BASE64)?;
        let text = String::from_utf8(bytes).map_err(|_| "a text document must be UTF-8")?;
        Media::new(MediaSource::Text(text), media_type)
    }

    pub(crate) fn from_text(text: &str, media_type: &str) -> Result<Media, String> {
        if !is_textual(media_type) {
            return Err("media with `text` needs a text type, such as `text/plain`".into());
        }
        Media::new(MediaSource::Text(text.into()), media_type)
    }

    fn new(source: MediaSource, media_type: &str) -> Result<Media, String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/.+-_*;= ".contains(c);
        if !media_type.contains('/') || !media_type.chars().all(is_allowed) {
            return Err("a media type must look like `image/png`".into());
        }
        Ok(Media { source, media_type: media_type.into(), name: None })
    }

    pub(crate) fn named(self, name: Option<&str>) -> Media {
        Media { name: name.map(String::from), ..self }
    }

    pub(crate) fn type_of_extension(extension: &str) -> Option<&'static str> {
        EXTENSIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)).map(|entry| entry.1)
    }

    pub(crate) fn extension(&self) -> Option<&'static str> {
        let essence = self.essence();
        EXTENSIONS.iter().find(|(_, known)| *known == essence).map(|entry| entry.0)
    }

    pub(crate) fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The media type in lower case, without parameters.
    pub(crate) fn essence(&self) -> String {
        essence(&self.media_type)
    }

    pub(crate) fn is_image(&self) -> bool {
        self.essence().starts_with("image/")
    }

    pub(crate) fn is_audio(&self) -> bool {
        self.essence().starts_with("audio/")
    }

    pub(crate) fn is_video(&self) -> bool {
        self.essence().starts_with("video/")
    }

    pub(crate) fn is_document(&self) -> bool {
        !(self.is_image() || self.is_audio() || self.is_video())
    }

    /// Gives an image the type that its first bytes show. Returns whether it had another.
    pub(crate) fn correct_image_type(&mut self) -> bool {
        let MediaSource::Data(data) = &self.source else { return false };
        let start =
            data.get(..16).and_then(|start| STANDARD.decode(standard_alphabet(start).as_bytes()).ok());
        let found = match start.as_deref() {
            Some([0x89, b'P', b'N', b'G', ..]) => "image/png",
            Some([0xff, 0xd8, 0xff, ..]) => "image/jpeg",
            Some([b'G', b'I', b'F', b'8', ..]) => "image/gif",
            Some([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P']) => "image/webp",
            _ => return false,
        };
        let is_wrong = self.is_image() && self.essence() != found;
        if is_wrong {
            self.media_type = found.into();
        }
        is_wrong
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The content of a text document.
    pub(crate) fn text(&self) -> Option<&str> {
        if let MediaSource::Text(text) = &self.source { Some(text) } else { None }
    }

    /// The strings that the model reads: the name, and the content of a text document.
    pub(crate) fn name_and_text_mut(&mut self) -> (Option<&mut String>, Option<&mut String>) {
        let text = if let MediaSource::Text(text) = &mut self.source { Some(text) } else { None };
        (self.name.as_mut(), text)
    }

    pub(crate) fn url(&self) -> Option<&str> {
        if let MediaSource::Url(url) = &self.source { Some(url) } else { None }
    }

    /// The bytes in base64 as originally given, which may be unpadded or URL-safe. Empty for a URL.
    pub(crate) fn base64_as_given(&self) -> Cow<'_, str> {
        match &self.source {
            MediaSource::Url(_) => Cow::Borrowed(""),
            MediaSource::Data(data) => Cow::Borrowed(data),
            MediaSource::Text(text) => Cow::Owned(STANDARD.encode(text)),
        }
    }

    /// The bytes in standard, padded base64. Empty for a URL.
    pub(crate) fn base64(&self) -> String {
        let mut data = standard_alphabet(self.base64_as_given().trim_end_matches('=')).into_owned();
        data.push_str(&"=".repeat(data.len().next_multiple_of(4) - data.len()));
        data
    }

    /// The URL, or else the bytes as a `data:` URL.
    pub(crate) fn to_url(&self) -> String {
        self.url().map_or_else(|| format!("data:{};base64,{}", self.media_type, self.base64()), String::from)
    }

    /// The decoded size, or 0 for a URL.
    pub(crate) fn byte_len(&self) -> usize {
        match &self.source {
            MediaSource::Url(_) => 0,
            MediaSource::Data(data) => data.trim_end_matches('=').len() * 3 / 4,
            MediaSource::Text(text) => text.len(),
        }
    }
}

fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn is_textual(media_type: &str) -> bool {
    let essence = essence(media_type);
    let syntax = essence.strip_prefix("application/").and_then(|subtype| subtype.rsplit(['+', '-']).next());
    essence.starts_with("text/")
        || matches!(syntax, Some("json" | "xml" | "yaml" | "toml" | "javascript" | "python"))
}

/// Google's SDK writes base64 in the URL-safe alphabet.
fn standard_alphabet(data: &str) -> Cow<'_, str> {
    if data.contains(['-', '_']) { data.replace('-', "+").replace('_', "/").into() } else { data.into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_is_read_and_can_be_read_back() {
        for (given, stored, is_image, bytes) in [
            (json!("https://x.test/a.PDF?v=1"), json!({"media_type": "application/pdf"}), false, 0),
            (json!("https://photos.md?id=7"), json!({"media_type": "image/*"}), true, 0),
            (json!({"url": "https://x.test/7"}), json!({"media_type": "image/*"}), true, 0),
            (json!("data:image/png;base64,AAECAw=="), json!({"data": "AAECAw=="}), true, 4),
            (json!({"data": "aGk=", "media_type": "text/csv", "name": "n"}), json!({"text": "hi"}), false, 2),
        ] {
            let media = Media::from_json(&given).unwrap();
            let written = json!(media);
            assert!(
                stored.as_object().unwrap().iter().all(|(key, value)| written[key] == *value),
                "{written}"
            );
            assert_eq!((media.is_image(), media.byte_len()), (is_image, bytes));
            assert_eq!(Media::from_json(&written), Ok(media));
        }
    }

    #[test]
    fn base64_is_made_standard() {
        for given in ["-_8", "+/8=", "+/8==="] {
            assert_eq!(Media::from_base64(given, "image/png").unwrap().base64(), "+/8=");
        }
    }

    #[test]
    fn bad_media_names_the_cause() {
        for (given, error) in [
            (json!("cat.png"), "a media URL must start with a scheme, such as `https://`"),
            (json!("data:text/plain,hi"), "a `data:` URL must be in base64"),
            (json!("data:png;base64,AAAA"), "a media type must look like `image/png`"),
            (json!("data:image/png;base64,a b"), "the media's data is not base64"),
            (json!("data:text/plain;base64,/w=="), "a text document must be UTF-8"),
            (json!({"data": "AAAA"}), "media with `data` needs a `media_type`"),
            (json!({"url": 1}), "the `url` of media must be a string"),
            (json!(1), "media must be a URL, or an object with one of `url`, `data` and `text`"),
        ] {
            assert_eq!(Media::from_json(&given), Err(error.into()));
        }
    }
}
