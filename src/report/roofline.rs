//! The roofline of a run of `gvae bench kernels`.

use super::plot::{Frame, Mark, Series};
use crate::{bench::KernelTimes, error::Result};

/// Each matrix product's speed against its arithmetic intensity, under the adapter's two ceilings, as SVG.
pub fn roofline(times: &KernelTimes) -> Result<String> {
    let products = |chosen: bool| {
        times
            .kernels
            .iter()
            .filter(move |time| time.gflops > 0.0 && time.chosen == chosen)
            .map(|time| (time.gflops / time.gbytes_per_s, time.gflops))
    };
    let ridge = times.ceilings.gflops / times.ceilings.gbytes_per_s;
    let (least, most) = products(true)
        .fold((ridge / 4.0, 4.0 * ridge), |(least, most), (intensity, _)| (least.min(intensity), most.max(intensity)));
    let roof = [least, ridge, most]
        .map(|intensity| (intensity, times.ceilings.gflops.min(intensity * times.ceilings.gbytes_per_s)));
    let series = [
        Series::new("chosen", Mark::Dots, products(true)),
        Series::new("other variants", Mark::Dots, products(false)),
        Series::new("ceilings", Mark::Line, roof),
    ];
    Frame { logarithmic: true, ..Frame::new("Roofline", "FLOP per byte", "GFLOP/s") }.draw(&series)
}
