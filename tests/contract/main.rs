//! Long-running tool calls, and interrupts.

mod legacy;
