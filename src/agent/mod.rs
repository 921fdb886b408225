//! Coding agents: their conversations, briefs, runs and guards.
