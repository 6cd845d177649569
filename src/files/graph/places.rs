//! Graphs from where the sensors are.

use crate::Result;
use crate::data::neighbours::NEIGHBOURS;
use crate::data::{Edge, Graph, Notes};

/// Sensors and their two coordinates: latitude and longitude, or a map's own.
pub struct Places {
    pub ids: Vec<String>,
    pub coordinates: Vec<[f64; 2]>,
}

impl Places {
    /// Links each of the sensors that have a node to the nearest others that do.
    pub fn nearest(&self, nodes: &[Option<u32>], notes: &mut Notes) -> Result<Vec<Edge>> {
        let within = |axis: usize, limit: f64| self.coordinates.iter().all(|place| place[axis].abs() <= limit);
        let (latitude_first, longitude_first) =
            (within(0, 90.0) && within(1, 360.0), within(1, 90.0) && within(0, 360.0));
        let point = |&[first, second]: &[f64; 2]| match (latitude_first, longitude_first) {
            (true, _) => on_globe(first, second),
            (_, true) => on_globe(second, first),
            _ => [first, second, 0.0],
        };
        let known = nodes.iter().zip(&self.coordinates).filter_map(|(node, place)| Some(((*node)?, point(place))));
        let (nodes, points): (Vec<u32>, Vec<[f64; 3]>) = known.unzip();
        let graph = Graph::from_points(&points)?;
        notes.push(format!("The file gives positions, so each sensor is linked to the {NEIGHBOURS} nearest."));
        let renumber = |edge: &Edge| Edge { from: nodes[edge.from as usize], to: nodes[edge.to as usize], ..*edge };
        Ok(graph.edges().iter().map(renumber).collect())
    }
}

/// A point on the unit sphere, where straight-line distances rank as those over the surface do.
fn on_globe(latitude: f64, longitude: f64) -> [f64; 3] {
    let (latitude, longitude) = (latitude.to_radians(), longitude.to_radians());
    [latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()]
}
