//! Counter-based random numbers. Twin: `shaders/common/random.wgsl`.

/// Seed, step, stream and index.
pub type Key = [u32; 4];

/// The key for `index` in `stream`, at the seed and step that `clock` holds.
pub fn key(clock: &[f64], stream: u32, index: usize) -> Key {
    [clock[0] as u32, clock[1] as u32, stream, index as u32]
}

fn cross_multiply(mut v: Key) -> Key {
    for (to, a, b) in [(0, 1, 3), (1, 2, 0), (2, 0, 1), (3, 1, 2)] {
        v[to] = v[to].wrapping_add(v[a].wrapping_mul(v[b]));
    }
    v
}

/// The pcg4d hash.
pub fn bits(key: Key) -> [u32; 4] {
    let v = cross_multiply(key.map(|word| word.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)));
    cross_multiply(v.map(|word| word ^ (word >> 16)))
}

/// Four values strictly between 0 and 1.
pub fn uniform(key: Key) -> [f64; 4] {
    bits(key).map(|word| (f64::from(word >> 9) + 0.5) / f64::from(1 << 23))
}

/// A standard normal value from two uniform ones.
pub fn to_normal(radius: f64, angle: f64) -> f64 {
    (-2.0 * radius.ln()).sqrt() * (std::f64::consts::PI * (2.0 * angle - 1.0)).cos()
}

/// Where a shuffle of `0..count` puts `index`.
pub fn shuffled(index: u32, count: u32, [a, b, c]: [u32; 3]) -> u32 {
    let half = ((count.max(2) - 1).ilog2() + 2) / 2;
    let mask = (1 << half) - 1;
    let mut at = index;
    loop {
        for turn in 0..4 {
            let noise = bits([a, b, c, (at & mask) * 4 + turn])[0] >> 16;
            at = ((at & mask) << half) | (((at >> half) ^ noise) & mask);
        }
        if at < count {
            return at;
        }
    }
}
