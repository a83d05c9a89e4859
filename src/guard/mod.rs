//! Escaping rules and the delimiter scan.
