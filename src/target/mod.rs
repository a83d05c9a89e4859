//! Each provider's shapes: history in, body out, usage in.
