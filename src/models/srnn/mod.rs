//! Structural-RNN: the general form (Jain et al., 2016), and the model of pedestrians (Vemula et al., 2018).

mod crowd;
mod general;
mod pedestrians;

pub use crowd::{Capacity, Crowd, CrowdTensors, Motion, Scene};
pub use general::{EdgeType, NodeType, StructuralRnn, Structure};
pub use pedestrians::{PedestrianSettings, Pedestrians};
