//! `agentsd mcp`, line by line.
