//! Finds enclosures as the manual describes them, and undoes their spellings. It shares no code with the guard.

const OPENING: &str = "<exact_text boundary=\"";
const DIGITS: usize = 16;

pub enum Stretch<'t> {
    Plain(&'t str),
    Enclosed(Enclosure<'t>),
    /// The rest of a text, from an opening line whose boundary does not next appear in a closing line.
    Unclosed(&'t str),
}

pub struct Enclosure<'t> {
    pub opening_line: &'t str,
    pub boundary: &'t str,
    pub text: &'t str,
}

pub fn opening_line(boundary: &str) -> String {
    format!("{OPENING}{boundary}\" from=\"tool\"> This text is exact.")
}

pub fn closing_line(boundary: &str) -> String {
    format!("</exact_text boundary=\"{boundary}\">")
}

pub fn split(mut text: &str) -> Vec<Stretch<'_>> {
    let mut stretches = Vec::new();
    while let Some((start, boundary)) = first_opening(text) {
        stretches.push(Stretch::Plain(&text[..start]));
        let Some((enclosure, after)) = enclosure(&text[start..], boundary) else {
            stretches.push(Stretch::Unclosed(&text[start..]));
            return stretches;
        };
        stretches.push(Stretch::Enclosed(enclosure));
        text = after;
    }
    stretches.push(Stretch::Plain(text));
    stretches
}

pub fn find(text: &str) -> impl Iterator<Item = Enclosure<'_>> {
    split(text).into_iter().filter_map(|stretch| match stretch {
        Stretch::Enclosed(enclosure) => Some(enclosure),
        _ => None,
    })
}

/// A text with each of its enclosures replaced.
pub fn replace(text: &str, mut with: impl FnMut(Enclosure<'_>) -> String) -> String {
    let replaced = |stretch| match stretch {
        Stretch::Plain(text) | Stretch::Unclosed(text) => text.to_owned(),
        Stretch::Enclosed(enclosure) => with(enclosure),
    };
    split(text).into_iter().map(replaced).collect()
}

fn first_opening(text: &str) -> Option<(usize, &str)> {
    text.match_indices(OPENING).find_map(|(start, _)| {
        let boundary = text[start + OPENING.len()..].get(..DIGITS)?;
        boundary.chars().all(|c| c.is_ascii_hexdigit()).then_some((start, boundary))
    })
}

/// The enclosure that starts `text`, and what follows it.
fn enclosure<'t>(text: &'t str, boundary: &'t str) -> Option<(Enclosure<'t>, &'t str)> {
    let (opening_line, rest) = text.split_once('\n')?;
    let (text, after) = rest.split_once(&format!("\n{}", closing_line(boundary)))?;
    let repeats_boundary = text.to_ascii_lowercase().contains(boundary);
    (!repeats_boundary).then_some((Enclosure { opening_line, boundary, text }, after))
}

impl Enclosure<'_> {
    pub fn written(&self) -> String {
        format!("{}\n{}\n{}", self.opening_line, self.text, closing_line(self.boundary))
    }

    /// The text, with the spellings that the opening line gives undone.
    pub fn restored(&self) -> String {
        let words: Vec<_> = self.opening_line.split(' ').collect();
        words.windows(4).fold(self.text.to_owned(), |text, words| match words {
            [spelling, "stands", "for", character] => text.replace(spelling, character),
            _ => text,
        })
    }
}
