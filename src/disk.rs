//! Files: bounded reads, atomic writes, and which paths a project may reach.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use icu_normalizer::DecomposingNormalizerBorrowed;

use crate::plan::without_bom;
use crate::runtime::limits::mebibytes;

/// Reads a regular file of at most `limit` bytes. A pipe or a device could block, or never end.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let metadata =
        std::fs::metadata(path).map_err(|error| look_alike_error(path, &error).unwrap_or(error))?;
    if !metadata.is_file() {
        return Err(io::Error::other(if metadata.is_dir() { "it is a folder" } else { "it is not a file" }));
    }
    if metadata.len() > limit as u64 {
        return Err(too_large(limit));
    }
    read_all(File::open(path)?, limit)
}

/// Resolves the links in `path`, with [`look_alike_error`] if it is missing.
#[cfg(feature = "engine")]
pub(crate) fn canonicalize(path: &Path) -> io::Result<std::path::PathBuf> {
    path.canonicalize().map_err(|error| look_alike_error(path, &error).unwrap_or(error))
}

/// Resolves the links in `path`, which must not lead out of `real_folder`.
#[cfg(feature = "engine")]
pub(crate) fn confine(path: &Path, real_folder: &Path) -> io::Result<std::path::PathBuf> {
    let real = canonicalize(path)?;
    if real.starts_with(real_folder) {
        Ok(real)
    } else {
        Err(io::Error::other("it is a link that leaves its folder"))
    }
}

/// A more helpful error for a missing path, if a name that looks identical exists in another encoding.
pub(crate) fn look_alike_error(path: &Path, error: &io::Error) -> Option<io::Error> {
    if error.kind() != io::ErrorKind::NotFound || path.as_os_str().is_ascii() {
        return None;
    }
    let absent = path
        .ancestors()
        .take_while(|part| !part.exists())
        .filter(|part| part.file_name().is_some())
        .last()?;
    let (name, folder) = (absent.file_name()?, Path::new(".").join(absent.parent()?));
    let decomposed = |name: &std::ffi::OsStr| {
        DecomposingNormalizerBorrowed::new_nfd().normalize(&name.to_string_lossy()).into_owned()
    };
    let mut names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let found = names.find(|other| other != name && decomposed(other) == decomposed(name))?;
    let how = match found.to_str() {
        Some(_) => "has its accents in another Unicode form (NFC or NFD)",
        None => "is not UTF-8",
    };
    Some(io::Error::other(format!("on the disk, the name `{}` {how}; rename it", name.display())))
}

pub(crate) fn read_all(reader: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

fn too_large(limit: usize) -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it is larger than the limit of {}", mebibytes(limit)),
    )
}

/// Decodes UTF-8 and strips the BOM. The error completes a sentence about the file.
pub(crate) fn decode_utf8(bytes: Vec<u8>) -> Result<String, String> {
    refuse_utf16(&bytes)?;
    match String::from_utf8(bytes) {
        Ok(text) if text.starts_with('\u{feff}') => Ok(without_bom(&text).to_owned()),
        Ok(text) => Ok(text),
        Err(error) => {
            let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
            Err(format!("line {} is not UTF-8; save it as UTF-8", valid.filter(|b| **b == b'\n').count() + 1))
        }
    }
}

/// [`decode_utf8`], with U+FFFD for each stray byte.
#[cfg(feature = "engine")]
pub(crate) fn decode_utf8_lossy(bytes: &[u8]) -> Result<String, String> {
    refuse_utf16(bytes)?;
    Ok(without_bom(&String::from_utf8_lossy(bytes)).to_owned())
}

fn refuse_utf16(bytes: &[u8]) -> Result<(), String> {
    if matches!(
        bytes,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..]
    ) {
        return Err("it is UTF-16; save it as UTF-8".to_owned());
    }
    Ok(())
}

/// [`decode_utf8`], for the result of a read, whose error is worded in the same way.
#[cfg(feature = "engine")]
pub(crate) fn text(read: io::Result<Vec<u8>>) -> Result<String, String> {
    decode_utf8(read.map_err(|error| describe_error(&error))?)
}

pub(crate) fn is_kdl(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("kdl"))
}

/// Whether an entry of a project's folder belongs to the project: a KDL file or a folder, and not hidden.
#[cfg(any(feature = "compiler", feature = "watch"))]
pub(crate) fn is_in_project(entry: &Path) -> bool {
    !is_hidden(entry) && (is_kdl(entry) || entry.is_dir())
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A folder's entries in order, without any that cannot be read.
#[cfg(any(feature = "compiler", feature = "watch"))]
pub(crate) fn entries(folder: &Path) -> std::collections::BTreeSet<std::path::PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A path for a message, relative to the working directory if it lies inside.
pub(crate) fn display_path(path: &Path) -> String {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let short = here.and_then(|here| path.strip_prefix(here).ok()).or(path.strip_prefix(".").ok());
    short.filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(path).display().to_string()
}

/// An I/O error's message, with a lower-case start and without the OS error number.
pub(crate) fn describe_error(error: &io::Error) -> String {
    let text = error.to_string();
    let mut chars = text.split(" (os error").next().unwrap_or_default().chars();
    chars.next().into_iter().flat_map(char::to_lowercase).chain(chars).collect()
}

/// Replaces a file in one step, so that neither a reader nor a crash sees a partial write.
#[cfg(feature = "cli")]
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if std::fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        // Renaming would put a file in the place of a device such as `/dev/stdout`.
        return std::fs::write(path, bytes);
    }
    StagedFile::new(path, bytes, |temporary| File::create_new(temporary))?.commit()
}

/// Creates a file that only its owner can read. Fails if the file exists.
#[cfg(any(feature = "cli", feature = "sqlite"))]
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// A file's new content, in a temporary file beside the target. Dropping it without a commit removes it.
#[cfg(feature = "cli")]
pub(crate) struct StagedFile {
    file: tempfile::NamedTempFile,
    target: std::path::PathBuf,
}

#[cfg(feature = "cli")]
impl StagedFile {
    /// Stages content that only the owner can read, unless the target exists and has its own permissions.
    pub fn private(path: &Path, bytes: &[u8]) -> io::Result<StagedFile> {
        StagedFile::new(path, bytes, create_private)
    }

    fn new(path: &Path, bytes: &[u8], create: fn(&Path) -> io::Result<File>) -> io::Result<StagedFile> {
        use std::io::Write;

        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, create)?;
        if let Ok(existing) = std::fs::metadata(path) {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(StagedFile { file, target })
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.persist(&self.target).map(drop).map_err(|failure| failure.error)
    }
}
