//! Self-contained HTML pages, and the plots and pictures in them.

pub mod concepts;
pub mod detector;
pub mod experiment;
mod heat_maps;
mod picture;
mod plot;
mod roofline;

use std::io;

pub use heat_maps::HeatMaps;
use minijinja::{Environment, UndefinedBehavior, Value};
pub use roofline::roofline;

use crate::error::Result;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("templates/", $name)))),*] };
}

/// Fills in a page. Its name ends in `.html`, so every value is escaped unless it is marked safe.
fn render(name: &str, values: Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    for (name, source) in
        templates!["page.html", "detector.html", "experiment.html", "concepts.html", "study.html", "space.js"]
    {
        environment.add_template(name, source).map_err(io::Error::other)?;
    }
    environment.add_filter("percent", |share: f64| format!("{:.1}", 100.0 * share));
    environment.add_filter("fixed", |value: f64, digits: usize| format!("{value:.digits$}"));
    Ok(environment.get_template(name).and_then(|template| template.render(values)).map_err(io::Error::other)?)
}
