// Counter-based random numbers: a value depends only on its key, never on which thread asks.
// Twin: src/reference/random.rs.
#import special

// The fields of `clock`, from which every key starts.
const CLOCK_SEED = 0u;
const CLOCK_STEP = 1u;

fn cross_multiply(start: vec4u) -> vec4u {
    var v = start;
    v.x += v.y * v.w;
    v.y += v.z * v.x;
    v.z += v.x * v.y;
    v.w += v.y * v.z;
    return v;
}

// The pcg4d hash of Jarzynski and Olano (2020). Keys are (seed, step, stream, index).
fn random_bits(key: vec4u) -> vec4u {
    let v = cross_multiply(key * 1664525u + 1013904223u);
    return cross_multiply(v ^ (v >> vec4u(16u)));
}

// Four values strictly between 0 and 1.
fn random_uniform(key: vec4u) -> vec4f {
    return (vec4f(random_bits(key) >> vec4u(9u)) + 0.5) / 8388608.0;
}

// Box and Muller's transform.
fn to_normal(u: vec2f) -> f32 {
    return sqrt(max(-2.0 * log(u.x), 0.0)) * cos_pi(2.0 * u.y - 1.0);
}

// Where a shuffle of 0..count puts `index`: a Feistel network over the next power of four,
// applied again until it lands in range.
fn shuffled(index: u32, count: u32, key: vec3u) -> u32 {
    let half = (firstLeadingBit(max(count, 2u) - 1u) + 2u) / 2u;
    let mask = (1u << half) - 1u;
    var at = index;
    loop {
        for (var turn = 0u; turn < 4u; turn++) {
            let noise = random_bits(vec4u(key, (at & mask) * 4u + turn)).x >> 16u;
            at = ((at & mask) << half) | (((at >> half) ^ noise) & mask);
        }
        if at < count { break; }
    }
    return at;
}
