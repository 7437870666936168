//! Putting the images that learners use on the device: all at once, or a chunk at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::{Learner, Spot};
use crate::{
    data::ImageStore,
    error::{Result, ensure},
    gpu::Plan,
    nn::{Feed, PackedSpot, Rows},
};

/// Each chunk is visited about this often in a phase, so that no part of the data comes only early or only late.
const VISITS: usize = 4;
/// A chunk stays for at least this many steps, to repay its upload.
const SHORTEST_STAY: usize = 8;

/// For each learner, its inlier and its outlier spots.
type Chunk = Vec<[Vec<Spot>; 2]>;

pub(super) struct Stream<'a> {
    store: &'a ImageStore,
    chunks: Vec<Chunk>,
}

fn images_in(chunk: &Chunk) -> BTreeSet<usize> {
    chunk.iter().flatten().flatten().map(|spot| spot.image).collect()
}

/// Deals the images of `spots` round to `count` chunks. If they are too few, they are dealt again.
fn deal(spots: &[Spot], count: usize) -> Vec<Vec<Spot>> {
    let images: BTreeSet<usize> = spots.iter().map(|spot| spot.image).collect();
    let hands = count.min(images.len()).max(1);
    let hand_of: BTreeMap<usize, usize> = images.into_iter().zip((0..hands).cycle()).collect();
    let mut dealt = vec![Vec::new(); hands];
    spots.iter().for_each(|spot| dealt[hand_of[&spot.image]].push(*spot));
    dealt.into_iter().cycle().take(count).collect()
}

impl<'a> Stream<'a> {
    /// Cuts the learners' images into chunks of about `budget` bytes.
    pub fn new(store: &'a ImageStore, learners: &[Learner], budget: usize) -> Result<Self> {
        let fed = !learners.is_empty() && learners.iter().all(|learner| !learner.inliers.is_empty());
        ensure!(fed, Data, "there are no normal images to train on");
        let whole: Chunk = learners.iter().map(|learner| [learner.inliers.clone(), learner.outliers.clone()]).collect();
        let count = images_in(&whole).into_iter().map(|image| store.bytes(image)).sum::<usize>().div_ceil(budget);
        let dealt: Vec<_> = whole.iter().map(|kinds| kinds.each_ref().map(|spots| deal(spots, count))).collect();
        let chunk =
            |index: usize| dealt.iter().map(|kinds| kinds.each_ref().map(|hands| hands[index].clone())).collect();
        Ok(Self { store, chunks: (0..count).map(chunk).collect() })
    }

    /// The most bytes, and the most spots of one learner, in any chunk.
    pub fn capacity(&self) -> (usize, usize) {
        let bytes =
            self.chunks.iter().map(|chunk| images_in(chunk).into_iter().map(|image| self.store.bytes(image)).sum());
        let spots = self.chunks.iter().flatten().map(|[inliers, outliers]| inliers.len() + outliers.len());
        (bytes.max().unwrap_or(0), spots.max().unwrap_or(0))
    }

    /// The chunk for `step` of a phase of `steps`, and the step at which its stay ends.
    pub fn at(&self, step: usize, steps: usize) -> (usize, usize) {
        let count = self.chunks.len();
        let stay = if count == 1 { steps } else { (steps / (VISITS * count)).max(SHORTEST_STAY) };
        (step / stay % count, steps.min((step / stay + 1) * stay))
    }

    /// Uploads a chunk.
    pub fn load(&self, index: usize, plan: &Plan, feed: &Feed, rows: Rows) -> Result<()> {
        let (mut bytes, mut offsets) = (Vec::new(), BTreeMap::new());
        for image in images_in(&self.chunks[index]) {
            offsets.insert(image, bytes.len() / self.store.depth.bytes());
            bytes.append(&mut self.store.get(image)?.bytes);
        }
        plan.write_start(feed.pixels, 0, &bytes)?;
        for (model, kinds) in self.chunks[index].iter().enumerate() {
            let packed = |spot: &Spot| PackedSpot::new(offsets[&spot.image], self.store.size(spot.image), spot.centre);
            let [inliers, outliers] = kinds.each_ref().map(|spots| spots.iter().map(packed).collect::<Vec<_>>());
            feed.assign(
                plan,
                model,
                &inliers,
                &outliers,
                if outliers.is_empty() { Rows { outliers: 0, ..rows } } else { rows },
            )?;
        }
        Ok(())
    }
}
