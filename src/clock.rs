//! The wall clock. The pure modules receive the time as an argument instead.

pub fn get_unix_time_ms() -> i64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64)
}
