//! KDL text to a tree of nodes with spans.
