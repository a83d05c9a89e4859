//! Reads a model's id, in any platform's spelling, down to the name that the tables know.

/// A major and a minor number.
pub(super) type Version = (u32, u32);

/// The first word of a Bedrock id that names a group of regions.
const BEDROCK_REGIONS: [&str; 9] = ["global", "us", "us-gov", "eu", "apac", "au", "jp", "ca", "in"];

/// The platform that an id's spelling reveals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spelling {
    /// `claude-sonnet-4-5-20250929`
    Plain,
    /// `claude-sonnet-4-5@20250929`
    Vertex,
    /// `us.anthropic.claude-sonnet-4-5-20250929-v1:0`, alone or in an ARN.
    Bedrock { region: Option<&'static str> },
    /// `anthropic/claude-sonnet-4.5`, as on OpenRouter and Hugging Face.
    Routed,
    /// `ft:gpt-4.1-2025-04-14:acme::a1`
    FineTune,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ModelId {
    /// In lower case, with `-` between words and numbers, and nothing of the platform: `claude-sonnet-4-5`.
    pub name: String,
    /// A date as eight digits, or `latest`.
    pub snapshot: Option<String>,
    /// A router's variant, such as `free`.
    pub variant: Option<String>,
    pub spelling: Spelling,
}

impl ModelId {
    pub fn parse(id: &str) -> ModelId {
        let id = id.to_ascii_lowercase();
        let (spelling, name, variant) = split_platform(id.strip_suffix("[1m]").unwrap_or(&id));
        let mut words: Vec<&str> = name.split(['-', '.', '@']).collect();
        if matches!(spelling, Spelling::Bedrock { .. }) && words.len() > 2 {
            words.pop_if(|revision| revision.strip_prefix('v').is_some_and(|rest| is_digits(rest, 1)));
        }
        let snapshot = take_snapshot(&mut words);
        // Until Claude 4, the version came before the line: `claude-3-5-haiku`.
        if let ["claude", rest @ ..] = words.as_mut_slice()
            && let Some(line) = rest.iter().take(3).position(|word| number(word).is_none())
        {
            rest.split_at_mut(line + 1).0.rotate_right(1);
        }
        ModelId { name: words.join("-"), snapshot, variant: variant.map(str::to_owned), spelling }
    }

    /// Whether the name starts with the whole words of `family`, and then has a version of at least `from`.
    ///
    /// A version must directly follow the family's name, so the 7 of `claude-team-7` is none.
    pub(super) fn is_in(&self, family: &str, from: Option<Version>) -> bool {
        let Some(rest) = self.name.strip_prefix(family) else { return false };
        // Some makers write no dash before the version, as in `qwen3`.
        let is_glued = rest.starts_with(|c: char| c.is_ascii_digit())
            && family.ends_with(|c: char| c.is_ascii_alphabetic());
        if !(rest.is_empty() || rest.starts_with('-') || is_glued) {
            return false;
        }
        let mut numbers = rest.trim_start_matches('-').split('-').map_while(number);
        let version = numbers.next().map(|major| (major, numbers.next().unwrap_or(0)));
        version >= from
    }
}

/// Splits an id into its spelling, the model's own part, and a router's variant.
fn split_platform(id: &str) -> (Spelling, &str, Option<&str>) {
    if let Some(rest) = id.strip_prefix("ft:") {
        return (Spelling::FineTune, rest.split_once(':').map_or(rest, |(base, _)| base), None);
    }
    // Azure's spelling of a fine-tune.
    if let Some((base, _)) = id.split_once(".ft-") {
        return (Spelling::FineTune, base, None);
    }
    let (path, last) = id.rsplit_once('/').unwrap_or(("", id));
    let (name, tag) = last.split_once(':').map_or((last, None), |(name, tag)| (name, Some(tag)));
    if let Some((spelling, name)) = split_bedrock(name) {
        (spelling, name, None)
    } else if name.contains('@') {
        (Spelling::Vertex, name, None)
    } else if path.is_empty() || path.ends_with("models") || path.starts_with("arn:") {
        (Spelling::Plain, name, None)
    } else {
        (Spelling::Routed, name, tag)
    }
}

fn split_bedrock(id: &str) -> Option<(Spelling, &str)> {
    let regional = BEDROCK_REGIONS
        .iter()
        .find_map(|region| Some((*region, id.strip_prefix(region)?.strip_prefix('.')?)));
    let whole = regional.map_or(id, |(_, rest)| rest);
    let (vendor, name) = whole.split_once('.')?;
    // The dot of `gpt-4.1` and `qwen2.5` is in a number.
    if vendor.contains('-') || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let spelling = Spelling::Bedrock { region: regional.map(|(region, _)| region) };
    // DeepSeek's models are called only `r1` and `v3`.
    Some((spelling, if vendor == "deepseek" { whole } else { name }))
}

fn take_snapshot(words: &mut Vec<&str>) -> Option<String> {
    let length = match words.as_slice() {
        [_, .., "latest" | "default"] => 1,
        [_, .., date] if is_digits(date, 8) => 1,
        [_, .., year, month, day] if is_digits(year, 4) && is_digits(month, 2) && is_digits(day, 2) => 3,
        _ => return None,
    };
    Some(words.split_off(words.len() - length).concat())
}

fn is_digits(word: &str, count: usize) -> bool {
    word.len() == count && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number of a version. The bound excludes `gpt-35`, Azure's name for GPT-3.5, and a leading zero marks a date.
fn number(word: &str) -> Option<u32> {
    word.parse().ok().filter(|number| *number < 30 && (word == "0" || !word.starts_with('0')))
}
