//! Size limits of a queue configuration.

/// The maximum number of queues in a tree, including auto-created queues.
pub const MAX_QUEUES: usize = 50_000;
/// The maximum number of levels in a tree, including root.
pub const MAX_LEVELS: usize = 32;
/// The maximum length of a queue's full path.
pub const MAX_PATH_BYTES: usize = 1024;
/// The maximum number of configuration files, counting each include.
pub const MAX_FILES: usize = 1000;
/// The maximum total size of all files, and also of the text that variable substitution inserts.
pub const MAX_FILE_BYTES: usize = 32 << 20;
