"""Facts: small, scoped, sourced statements, and their lifecycle."""
