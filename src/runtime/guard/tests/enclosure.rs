use crate::runtime::guard::enclosure::boundary_outside;

/// No such text can be made for a test, so the hash is that of another.
#[test]
fn a_text_that_holds_its_boundary_in_any_disguise_gets_another() {
    let hash = blake3::hash(b"");
    let boundary = boundary_outside("", hash);
    assert_eq!(boundary_outside(&boundary[1..], hash), boundary);

    let full_width = boundary.chars().filter_map(|c| char::from_u32(u32::from(c) + 0xFEE0)).collect();
    let spaced = boundary.chars().flat_map(|c| [c, '\u{200B}']).collect();
    for held in
        [boundary.clone(), boundary.to_uppercase(), boundary.replace('a', "\u{430}"), full_width, spaced]
    {
        assert_ne!(boundary_outside(&format!("a {held} b"), hash), boundary, "{held}");
    }
}
