// Operations that move values without arithmetic. Images are [batch, height, width, channels].
// Twin: src/reference/layout.rs.

// The whole of x, again and again.
#formula tile(*x)
    return $x(i % {{ len }}u);

// Each element, `times` times in a row.
#formula spread(*x)
    return $V($x1(i / {{ times }}u));

// Columns start..start + kept of rows that are `whole` long.
#formula columns(x)
    return $x(i + {{ start }}u{{ " + i / " ~ kept ~ "u * " ~ (whole - kept) ~ "u" if rows > 1 }});

// The reverse of `columns`, with zeros around.
#formula pad_columns(x)
    let column = i % {{ whole }}u - {{ start }}u;
    let inside = column < {{ kept }}u;
    return select($V(), $x(select(0u, i / {{ whole }}u * {{ kept }}u + column, inside)), inside);

// Gives each colour pixel a fourth channel of zero. It scatters, so it can follow the store of `x`.
#elementwise widen_colour(x) -> y
    let at = i + i / 3u;
    $store_y(at, $x(i));
    if i % 3u == 2u { $store_y(at + 1u, 0.0); }

// Nearest neighbour, twice the size. The input is `width` wide.
#formula upsample(*x)
    let pixel = i / {{ channels }}u;
    let source = pixel / {{ 4 * width }}u * {{ width }}u + pixel % {{ 2 * width }}u / 2u;
    return $x(source * {{ channels }}u + i % {{ channels }}u);

#formula upsample_backward(dy)
    let pixel = i / {{ channels }}u;
    let top = (pixel / {{ width }}u * {{ 4 * width }}u + pixel % {{ width }}u * 2u) * {{ channels }}u + i % {{ channels }}u;
    let bottom = top + {{ 2 * width * channels }}u;
    return $dy(top) + $dy(top + {{ channels }}u) + $dy(bottom) + $dy(bottom + {{ channels }}u);

// Reads x as [.., outer, inner, run] and swaps the middle axes. With runs of 2 · channels, this
// turns four phases per pixel into an image of twice the size, and back.
#permutation transpose(x)
fn $swap(i: u32, outer: u32, inner: u32) -> u32 {
    let run = i / {{ run }}u;
    let within = run % (outer * inner);
    return (run - within + within % inner * outer + within / inner) * {{ run }}u + i % {{ run }}u;
}
fn $destination(i: u32) -> u32 { return $swap(i, {{ outer }}u, {{ inner }}u); }
fn $source(i: u32) -> u32 { return $swap(i, {{ inner }}u, {{ outer }}u); }

// Puts `stride` − 1 zeros between pixels: a strided convolution's gradient is then a plain convolution.
#formula dilate(x)
    let pixel = i / {{ channels }}u;
    let at = vec2u(pixel / {{ out_width }}u % {{ out_height }}u, pixel % {{ out_width }}u);
    let near = at / {{ stride }}u;
    let source = (pixel / {{ out_height * out_width }}u * {{ height }}u + near.x) * {{ width }}u + near.y;
    return select($V(), $x(source * {{ channels }}u + i % {{ channels }}u), all(near * {{ stride }}u == at));

// Each square image four times, turned anticlockwise by 0 to 3 quarters.
#formula quarter_turns(*x)
    let pixel = i / {{ channels }}u;
    let turn = pixel / {{ side * side }}u % 4u;
    var at = vec2u(pixel / {{ side }}u, pixel) % {{ side }}u;
    at = select(at, vec2u(at.y, {{ side - 1 }}u - at.x), turn % 2u == 1u);
    at = select(at, {{ side - 1 }}u - at, turn >= 2u);
    return $x(((pixel / {{ 4 * side * side }}u * {{ side }}u + at.x) * {{ side }}u + at.y) * {{ channels }}u + i % {{ channels }}u);

#formula turn_labels()
    return f32(i % 4u);
