//! Conformal p-values. If a new normal image is exchangeable with those that were held out, its
//! p-value is at most α with probability at most α, whatever the score.

use crate::error::{Result, ensure};

/// The scores of held-out normal images, in ascending order.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration(Vec<f32>);

impl Calibration {
    /// From at least one score.
    pub fn new(mut scores: Vec<f32>) -> Result<Self> {
        ensure!(!scores.is_empty(), Data, "there are no images to calibrate on");
        scores.sort_by(f32::total_cmp);
        Ok(Self(scores))
    }

    /// The fewest held-out images that can promise this false-alarm rate.
    pub fn needed_for(rate: f64) -> usize {
        (1.0 / rate - 1e-9).ceil() as usize - 1
    }

    /// The scores.
    pub fn scores(&self) -> &[f32] {
        &self.0
    }

    /// The share of normal images, this one included, that score at least as high.
    pub fn p_value(&self, score: f32) -> f64 {
        (1 + self.0.len() - self.0.partition_point(|&other| other < score)) as f64 / (self.0.len() + 1) as f64
    }

    /// The most that the false-alarm rate is expected to be when scores over `threshold` are alarms.
    pub fn rate_at(&self, threshold: f32) -> f64 {
        self.p_value(threshold.next_up())
    }

    /// The lowest threshold that promises `rate`, or with too few scores the highest score.
    pub fn threshold(&self, rate: f64) -> f32 {
        let allowed = (rate * (self.0.len() + 1) as f64 + 1e-9) as usize;
        self.0[self.0.len() - allowed.clamp(1, self.0.len())]
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::Calibration;

    #[test]
    fn false_alarms_come_at_the_promised_rate() {
        let mut rng = crate::nn::rng(0, "test");
        for (count, asked, promised) in [(19, 0.05, 0.05), (59, 0.05, 0.05), (50, 0.05, 2.0 / 51.0), (9, 0.01, 0.1)] {
            let trials = 40_000;
            let alarms = (0..trials).filter(|_| {
                let calibration = Calibration::new((0..count).map(|_| rng.random()).collect()).unwrap();
                let (threshold, score) = (calibration.threshold(asked), rng.random());
                assert_eq!(score > threshold, calibration.p_value(score) <= calibration.rate_at(threshold));
                score > threshold
            });
            let rate = alarms.count() as f64 / f64::from(trials);
            assert!((rate - promised).abs() < 0.005, "{count} scores gave {rate}, not {promised}");
        }
        assert_eq!([0.05, 0.03, 0.5].map(Calibration::needed_for), [19, 33, 1]);
        assert!(Calibration::new(Vec::new()).is_err());
    }
}
