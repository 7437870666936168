// What the sections of feed.wgsl have in common.
#import loss

// The fields of `quota`: the spots of each kind, and the rows of a batch that are not plain inliers.
const QUOTA_INLIER_SPOTS = 0u;
const QUOTA_OUTLIER_SPOTS = 1u;
const QUOTA_SYNTHETIC_ROWS = 2u;
const QUOTA_OUTLIER_ROWS = 3u;

// The label of a row that is to be blemished.
const SYNTHETIC = 2.0;

// What a blemish is filled with.
const FILL_OTHER_WINDOW = 0u;
const FILL_SHIFTED = 1u;
const FILL_TINT = 2u;
const FILL_BULGE = 3u;

// Where a window can be cut. Twin: PackedSpot in src/nn/feed.rs.
struct Spot {
    first_sample: u32,
    image_size: vec2u,
    centre: vec2u,
}

fn unpack_spot(words: vec4u) -> Spot {
    return Spot(words.x, words.yz, vec2u(words.w >> 16u, words.w & 0xffffu));
}
