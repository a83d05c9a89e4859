//! A file's declarations, for the editor's outline.

use gen_lsp_types::{BaseSymbolInformation, DocumentSymbol, Location, SymbolInformation, SymbolKind, Uri};

use super::capabilities::ClientCapabilities;
use super::outline::{KdlOutline, OutlineNode};
use super::text_file::TextFile;
use crate::compiler::syntax::ElementKind;

pub(super) fn of(source: &TextFile, client: ClientCapabilities) -> Vec<DocumentSymbol> {
    let mut symbols: Vec<DocumentSymbol> = Vec::new();
    let outline = KdlOutline::of(&source.text);
    let mut last_top = None;
    for (index, node) in outline.nodes.iter().enumerate() {
        let Some(symbol) = symbol(source, node, client) else { continue };
        match (node.parent, symbols.last_mut()) {
            (None, _) => {
                symbols.push(symbol);
                last_top = Some(index);
            }
            (parent, Some(top)) if parent == last_top => top.children.get_or_insert_default().push(symbol),
            _ => {}
        }
    }
    symbols
}

/// The symbols as one list, in which each child names its parent.
pub(super) fn flatten(symbols: &[DocumentSymbol], uri: &Uri) -> Vec<SymbolInformation> {
    let flat = |symbol: &DocumentSymbol, parent: Option<&DocumentSymbol>| {
        let container = parent.map(|parent| parent.name.clone());
        let base = BaseSymbolInformation::new(symbol.name.clone(), symbol.kind, None, container);
        SymbolInformation::new(None, Location { uri: uri.clone(), range: symbol.range }, base)
    };
    let mut all = Vec::new();
    for top in symbols {
        all.push(flat(top, None));
        all.extend(top.children.iter().flatten().map(|child| flat(child, Some(top))));
    }
    all
}

fn symbol(source: &TextFile, node: &OutlineNode<'_>, client: ClientCapabilities) -> Option<DocumentSymbol> {
    let kind = node.kind()?;
    let symbol_kind = match kind {
        ElementKind::Type => SymbolKind::Struct,
        ElementKind::Enum => SymbolKind::Enum,
        ElementKind::Field | ElementKind::Param | ElementKind::ToolParam => SymbolKind::Field,
        ElementKind::Const | ElementKind::Secret => SymbolKind::Constant,
        ElementKind::Input | ElementKind::Source => SymbolKind::Variable,
        ElementKind::Block | ElementKind::System | ElementKind::User | ElementKind::Assistant => {
            SymbolKind::String
        }
        ElementKind::Group => SymbolKind::Namespace,
        ElementKind::Prompt => SymbolKind::Class,
        ElementKind::Tool => SymbolKind::Function,
        ElementKind::Import | ElementKind::Protect | ElementKind::Unprotect | ElementKind::Retired => {
            return None;
        }
        _ if node.parent.is_none() => SymbolKind::Object,
        _ => return None,
    };
    let is_too_new =
        !client.newer_symbol_kinds && matches!(symbol_kind, SymbolKind::Struct | SymbolKind::Object);
    let is_named = kind != ElementKind::Field && !kind.spec().args.is_empty();
    let name = if is_named { node.arguments().next()?.text() } else { node.name.text() };
    let ty = kind.spec().args.iter().position(|(name, _)| *name == "TYPE").and_then(|at| node.argument(at));
    let detail: Vec<_> =
        is_named.then_some(kind.spec().name).into_iter().chain(ty.as_ref().map(|ty| ty.as_str())).collect();
    #[expect(deprecated, reason = "the protocol's type has the field, and no default")]
    let symbol = DocumentSymbol {
        name: name.as_str().to_owned(),
        detail: Some(detail.join(" ")).filter(|detail| !detail.is_empty()),
        kind: if is_too_new { SymbolKind::Class } else { symbol_kind },
        tags: None,
        deprecated: None,
        range: source.range(node.name.start..node.end),
        selection_range: source.range(name.inner().start..name.inner().end),
        children: None,
    };
    Some(symbol).filter(|symbol| !symbol.name.trim().is_empty())
}
