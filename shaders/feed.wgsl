// Batches, made on the device from images that stay there. Twin: src/reference/feed.rs.
// The inliers' spots come first. A batch holds inliers, then inliers to be blemished, then outliers.

// Each kind walks through its own shuffle of its spots, a new one every epoch.
#elementwise pick_spots(*quota, *clock) -> picks, labels
#import feed
#import random
    let step = $clock(CLOCK_STEP);
    let outlier_rows = $quota(QUOTA_OUTLIER_ROWS);
    let normal_rows = $BATCH - outlier_rows;
    let outlier = i >= normal_rows;
    let spots = $quota(select(QUOTA_INLIER_SPOTS, QUOTA_OUTLIER_SPOTS, outlier));
    let drawn = select(step * normal_rows + i, step * outlier_rows + i - normal_rows, outlier);
    let epoch = drawn / spots;
    let key = vec3u($clock(CLOCK_SEED), epoch, $STREAM + (u32(outlier) << 16u));
    $store_picks(i, shuffled(drawn % spots, spots, key) + select(0u, $quota(QUOTA_INLIER_SPOTS), outlier));
    let synthetic = i + $quota(QUOTA_SYNTHETIC_ROWS) >= normal_rows;
    $store_labels(i, select(select(INLIER, SYNTHETIC, synthetic), OUTLIER, outlier));

// Past an image's edge, its last pixel repeats. A sample has BITS bits, and a whole-numbered one is divided by WHITE.
#formula crop(*pixels, *spots, *picks, *clock)
#import feed
#import random
    let row = i / ($SIDE * $SIDE * $CHANNELS);
    let spot = unpack_spot($spots4(4u * $picks(row)));
    let noise = random_bits(vec4u($clock(CLOCK_SEED), $clock(CLOCK_STEP), $STREAM, row)) >> vec4u(8u);
    let jitter = vec2i(noise.xy % (2 * $JITTER + 1)) - $JITTER;
    let in_window = vec2i(vec2u(i / ($SIDE * $CHANNELS), i / $CHANNELS) % $SIDE);
    let at = in_window + jitter + vec2i(spot.centre) - $SIDE / 2;
    let pixel = vec2u(clamp(at, vec2i(), vec2i(spot.image_size) - 1));
    let sample = spot.first_sample + (pixel.x * spot.image_size.y + pixel.y) * $CHANNELS + i % $CHANNELS;
    const IN_WORD = 32u / $BITS;
    let word = $pixels(sample / IN_WORD);
    if $BITS == 32 { return bitcast<f32>(word); }
    return f32((word >> (sample % IN_WORD * $BITS)) & (0xffffffffu >> (32 - $BITS))) / $WHITE;

// A synthetic defect in each SYNTHETIC row: a bent ellipse, from a speck to a scratch, filled with
// another window, with the same one shifted, or with a tint; or a bulge that warps the window.
#formula blemish(*x, *labels, *clock)
#import feed
#import random
    const LAST = f32($SIDE - 1);
    let row = i / ($SIDE * $SIDE * $CHANNELS);
    let clean = $x(i);
    if $labels(row) != SYNTHETIC { return clean; }
    let key = vec4u($clock(CLOCK_SEED), $clock(CLOCK_STEP), $STREAM, 4u * row);
    let place = random_uniform(key);
    let outline = random_uniform(key + vec4u(0u, 0u, 0u, 1u));
    let filling = random_uniform(key + vec4u(0u, 0u, 0u, 2u));
    let hue = random_uniform(key + vec4u(0u, 0u, 0u, 3u));
    let channel = i % $CHANNELS;
    let at = vec2f(vec2u(i / ($SIDE * $CHANNELS), i / $CHANNELS) % $SIDE);

    // `reach` is 1 on the ellipse.
    let from_centre = at - LAST / 2.0 - (place.xy - 0.5) * ($SIDE / 2.0);
    let axis = vec2f(cos_pi(place.z), sin_pi(place.z));
    let along = dot(from_centre, axis);
    let long = 3.0 * exp(1.54 * outline.x);
    let bend = (outline.z - 0.5) * along * along / long;
    let across = dot(from_centre, vec2f(-axis.y, axis.x)) + bend;
    let reach = length(vec2f(along / long, across / exp(outline.y * log(long))));

    let fill = u32(4.0 * place.w);
    let heading = 2.0 * filling.x - 1.0;
    let shift = (2.0 + 5.0 * filling.y) * vec2f(cos_pi(heading), sin_pi(heading));
    let moved = select(at + select(shift, shift * saturate(1.5 - reach), fill == FILL_BULGE), at, fill == FILL_OTHER_WINDOW);
    let donor = select(row, u32(filling.z * f32(row)), fill == FILL_OTHER_WINDOW);

    // The donor's value there, between its four nearest pixels.
    let source = clamp(moved, vec2f(), vec2f(LAST));
    let corner = min(floor(source), vec2f(LAST - 1.0));
    let top = ((donor * $SIDE + u32(corner.x)) * $SIDE + u32(corner.y)) * $CHANNELS + channel;
    let bottom = top + $SIDE * $CHANNELS;
    let part = source - corner;
    let copied = mix(mix($x(top), $x(top + $CHANNELS), part.y), mix($x(bottom), $x(bottom + $CHANNELS), part.y), part.x);

    let tinted = clean + sign(filling.z - 0.5) * (0.06 + 0.29 * filling.w) * (0.5 + hue[channel % 4u]);
    let opacity = select(saturate(2.5 - 2.0 * reach) * (0.6 + 0.4 * outline.w), 1.0, fill == FILL_BULGE);
    return mix(clean, select(copied, tinted, fill == FILL_TINT), opacity);

// A blemished row is an outlier if it changed visibly, and is otherwise ignored.
#formula label_blemishes(labels, change)
#import feed
    let label = $labels(i);
    return select(label, select(IGNORED, OUTLIER, $change(i) > $VISIBLE), label == SYNTHETIC);

// The same for each cell of a row. A labelled defect is at its window's centre, so it marks the four middle cells.
#formula label_cells(*labels, change)
#import feed
    let label = $labels(i / ($CELLS * $CELLS));
    let change = $change(i);
    let at = vec2u(i / $CELLS, i) % $CELLS;
    let in_middle = all(at + 1u - $CELLS / 2 < vec2u(2u));
    let if_blemished = select(select(IGNORED, INLIER, change < $FAINT), OUTLIER, change > $PLAIN);
    let otherwise = select(label, IGNORED, label == OUTLIER && !in_middle);
    return select(otherwise, if_blemished, label == SYNTHETIC);
