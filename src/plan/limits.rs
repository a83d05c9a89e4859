//! Limits on a plan. `docs/limits.md` lists all limits for users.

/// Levels of nesting: KDL children, types, template statements, expressions, includes, groups and data.
pub(crate) const NESTING: usize = 64;
/// Levels of statements and expressions together in a plan's template, with its includes inlined.
pub(crate) const TEMPLATE_DEPTH: usize = 150;

/// The nesting depth of a JSON text's arrays and objects.
pub(crate) fn json_depth(json: &[u8]) -> usize {
    let depths = json_punctuation(json).scan(0_usize, |depth, byte| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The brackets, commas and colons outside strings.
pub(crate) fn json_punctuation(json: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = json.iter().copied();
    let mut in_string = false;
    std::iter::from_fn(move || {
        loop {
            match bytes.next()? {
                b'"' => in_string = !in_string,
                b'\\' if in_string => _ = bytes.next(),
                byte @ (b'[' | b']' | b'{' | b'}' | b',' | b':') if !in_string => return Some(byte),
                _ => {}
            }
        }
    })
}
