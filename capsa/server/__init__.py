"""The servers: MCP over stdio, the shared HTTP server, and the owner's page."""
