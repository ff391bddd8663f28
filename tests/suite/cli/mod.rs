//! The commands as a user meets them: flags, files, output and exit codes.

mod commands;
mod describe;
mod everyday;
mod files;
mod output;
mod schema;
mod snapshots;
