//! How well scores separate normal from abnormal. A score over the threshold is an alarm.

/// The alarms at one threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Scores over it are alarms.
    pub threshold: f32,
    /// The share of normal scores that are alarms.
    pub false_alarm_rate: f64,
    /// The share of abnormal scores that are alarms.
    pub recall: f64,
    /// The share of alarms that are abnormal; 1 if there are none.
    pub precision: f64,
}

/// Every distinct threshold, from no alarms to all.
#[derive(Clone, Debug)]
pub struct Roc(pub Vec<Point>);

impl Roc {
    /// From some normal and some abnormal scores.
    pub fn new(normal: &[f32], abnormal: &[f32]) -> Self {
        let mut scores: Vec<(f32, bool)> =
            normal.iter().map(|&s| (s, false)).chain(abnormal.iter().map(|&s| (s, true))).collect();
        scores.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let point = |threshold, [false_alarms, hits]: [f64; 2]| Point {
            threshold,
            false_alarm_rate: false_alarms / normal.len() as f64,
            recall: hits / abnormal.len() as f64,
            precision: if hits + false_alarms == 0.0 { 1.0 } else { hits / (hits + false_alarms) },
        };
        let (mut points, mut alarms) = (Vec::new(), [0.0; 2]);
        for tied in scores.chunk_by(|a, b| a.0 == b.0) {
            points.push(point(tied[0].0, alarms));
            tied.iter().for_each(|&(_, abnormal)| alarms[usize::from(abnormal)] += 1.0);
        }
        points.push(point(f32::MIN, alarms));
        Self(points)
    }

    /// The area under the curve: the chance that an abnormal score beats a normal one, a tie counting half.
    pub fn auc(&self) -> f64 {
        self.0
            .windows(2)
            .map(|pair| (pair[1].false_alarm_rate - pair[0].false_alarm_rate) * (pair[0].recall + pair[1].recall) / 2.0)
            .sum()
    }

    /// The precision averaged over the abnormal scores.
    pub fn average_precision(&self) -> f64 {
        self.0.windows(2).map(|pair| (pair[1].recall - pair[0].recall) * pair[1].precision).sum()
    }
}

/// [`Roc::auc`].
pub fn auc(normal: &[f32], abnormal: &[f32]) -> f64 {
    Roc::new(normal, abnormal).auc()
}
