//! `agentsd mcp`, by literal JSON-RPC. The real clients are in `runtime/python/tests/with_mcp`.

mod asking;
mod commands;
mod files;
mod host;
mod network;
mod protocol;
mod screen;
