//! What a search means, whatever keeps the data: text, tokens, scores and snippets.
//!
//! A *document* is a key together with the text in its value. A *term* is a token as an index
//! holds it. Terms are stored, so a change to how they are made calls for a new stored format.

mod fold;
mod query;
mod rank;
mod snippet;
mod text;
mod tokens;

pub use query::Query;
pub use rank::{Best, Ranking, Statistics};
pub use snippet::snippet;
pub use text::{has_text, text_of};
pub use tokens::{Token, tokens_of_document};
