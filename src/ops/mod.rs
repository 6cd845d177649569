//! The operations. Each has its shape rule, its literal equation on the host, and the kernels that compute the same.
//!
//! Most are methods of [`Tape`](crate::tape::Tape); those with many options are builders, such as [`Dense`].

mod adam;
mod astgcn_attention;
mod attention;
mod batch_norm;
mod chebyshev;
mod dense;
mod dropout;
mod elementwise;
mod errors;
mod gate;
mod gather;
mod graph_attention;
mod host;
mod layer_norm;
mod likelihood;
mod lstm;
mod neighbour_attention;
mod pattern;
mod product;
mod sums;
mod swap;
mod time_conv;
mod total;

pub use adam::{Adam, AdamState};
pub use astgcn_attention::{AstgcnAttention, ScoreWeights};
pub use attention::Along;
pub(crate) use attention::mean_weights;
pub use batch_norm::{Activation, BatchNorm};
pub use chebyshev::Chebyshev;
pub use dense::Dense;
pub use dropout::Dropout;
pub use elementwise::Function;
pub use errors::{Loss, MISSING};
pub use gather::Order;
pub use graph_attention::GraphAttention;
pub use layer_norm::LayerNorm;
pub use lstm::LstmState;
pub use neighbour_attention::Neighbours;
pub use pattern::Pattern;
pub use time_conv::TimeConv;
