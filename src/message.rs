//! Messages and tools in our own shape.
