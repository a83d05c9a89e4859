//! Tables for a terminal.

use super::escape_hidden;

/// Formats a table after an empty line, or nothing if there are no rows. A title that starts with `>` aligns its column
/// to the right. Cells are escaped, so data can neither control a terminal nor forge a row.
pub(crate) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let head = titles.map(|title| title.trim_start_matches('>').to_owned());
    let rows: Vec<_> =
        [head].into_iter().chain(rows).map(|row| row.map(|cell| escape_hidden(&cell))).collect();
    if rows.len() == 1 {
        return String::new();
    }
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(titles).zip(widths).map(|((cell, title), width)| {
            let gap = " ".repeat(width - cell.chars().count());
            if title.starts_with('>') { gap + cell } else { format!("{cell}{gap}") }
        });
        format!("\n{}", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect::<String>() + "\n"
}

#[cfg(test)]
mod tests {
    use super::table;

    #[test]
    fn a_cell_stays_in_its_row_whatever_its_script_or_size() {
        let row = |name: &str| [name.to_owned(), "1".to_owned()];
        assert_eq!(
            table(["name", ">size"], [row("a\nb"), row("नमस्")]),
            "\nname  size\na\\nb     1\nनमस्     1\n"
        );
        assert_eq!(table(["name", ">size"], [row(&"x".repeat(70_000))]).lines().count(), 3);
    }
}
