//! How the tour speaks.

/// Puts the tour's words on the screen.
pub trait Narrator {
    /// Starts the next part of the story.
    fn heading(&self, text: &str);

    /// Prints a paragraph on standard output.
    fn say(&self, text: &str);

    /// Prints a file's content, marked as someone else's text.
    fn quote(&self, text: &str);

    /// Prints a remark on standard error.
    fn remark(&self, text: &str);
}
