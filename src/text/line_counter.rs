//! Converts byte offsets to line numbers, for diagnostics.

/// A forward-only cursor that counts lines from 1. LF, CRLF and CR each end a line.
///
/// Offsets must be passed in ascending order, so that the total cost is linear.
pub struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: i32,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
        }
    }

    /// Returns the number of the line that contains the byte at `offset`.
    pub fn get_line_at(&mut self, offset: usize) -> i32 {
        let bytes = self.text.as_bytes();
        for index in self.offset..offset.min(bytes.len()) {
            let is_line_end = match bytes[index] {
                b'\n' => true,
                b'\r' => bytes.get(index + 1) != Some(&b'\n'),
                _ => false,
            };
            if is_line_end {
                self.line += 1;
            }
        }

        self.offset = self.offset.max(offset);
        self.line
    }

    /// Returns the number of the line on which `slice` starts. `slice` must borrow from the text.
    pub fn get_line_of(&mut self, slice: &str) -> i32 {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.get_line_at(offset)
    }
}
