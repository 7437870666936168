// Pooling of images HEIGHT x WIDTH to OUT_HEIGHT x OUT_WIDTH. A place is (row, column), and one in the
// padding wraps round to a large number. Twin: src/reference/pool.rs.

// `choice` is the winner's place in its window, the first of any tie. Padding never wins.
#elementwise max_pool(*x) -> y, choice
    let pixel = i / $CHANNELS;
    let image = pixel / ($OUT_HEIGHT * $OUT_WIDTH);
    let corner = vec2u(pixel / $OUT_WIDTH % $OUT_HEIGHT, pixel % $OUT_WIDTH) * $STRIDE - $PADDING;
    var best = $V(-3e38);
    var choice = $V();
{% for place in range(size * size) %}
    {
        const PLACE = {{ place }};
        let at = corner + vec2u(PLACE / $SIZE, PLACE % $SIZE);
        if all(at < vec2u($HEIGHT, $WIDTH)) {
            let x = $x(((image * $HEIGHT + at.x) * $WIDTH + at.y) * $CHANNELS + i % $CHANNELS);
            choice = select(choice, $V(PLACE), x > best);
            best = max(best, x);
        }
    }
{% endfor %}
    $store_y(i, best);
    $store_choice(i, choice);

// The gradient where 2 x 2 windows tile the image. It scatters, so it can follow the store of `dy`.
#elementwise unpool(dy, choice) -> dx
    let window = i / $CHANNELS;
    let top = (window / $OUT_WIDTH * (2 * $WIDTH) + window % $OUT_WIDTH * 2u) * $CHANNELS + i % $CHANNELS;
    let bottom = top + $WIDTH * $CHANNELS;
    let dy = $dy(i);
    let choice = $choice(i);
    $store_dx(top, select($V(), dy, choice == $V(0.0)));
    $store_dx(top + $CHANNELS, select($V(), dy, choice == $V(1.0)));
    $store_dx(bottom, select($V(), dy, choice == $V(2.0)));
    $store_dx(bottom + $CHANNELS, select($V(), dy, choice == $V(3.0)));

// Gathers from each window that holds this pixel, so no two threads add to one element. There are up to OVERLAP each way.
#formula max_pool_backward(*dy, *choice)
    let pixel = i / $CHANNELS;
    let image = pixel / ($HEIGHT * $WIDTH);
    let at = vec2u(pixel / $WIDTH % $HEIGHT, pixel % $WIDTH) + $PADDING;
    var dx = $V();
{% for back in range(overlap * overlap) %}
    {
        const BACK = {{ back }};
        let window = at / $STRIDE - vec2u(BACK / $OVERLAP, BACK % $OVERLAP);
        let place = at - window * $STRIDE;
        let inside = all(window < vec2u($OUT_HEIGHT, $OUT_WIDTH)) && all(place < vec2u($SIZE));
        let source = select(0u, (image * $OUT_HEIGHT + window.x) * $OUT_WIDTH + window.y, inside) * $CHANNELS + i % $CHANNELS;
        let mine = select(-1.0, f32(place.x * $SIZE + place.y), inside);
        dx += select($V(), $dy(source), $choice(source) == $V(mine));
    }
{% endfor %}
    return dx;

// Padding counts as zero.
#formula mean_pool(*x)
    let pixel = i / $CHANNELS;
    let image = pixel / ($OUT_HEIGHT * $OUT_WIDTH);
    let corner = vec2u(pixel / $OUT_WIDTH % $OUT_HEIGHT, pixel % $OUT_WIDTH) * $STRIDE - $PADDING;
    var sum = $V();
    for (var place = 0u; place < $SIZE * $SIZE; place++) {
        let at = corner + vec2u(place / $SIZE, place % $SIZE);
        if all(at < vec2u($HEIGHT, $WIDTH)) {
            sum += $x(((image * $HEIGHT + at.x) * $WIDTH + at.y) * $CHANNELS + i % $CHANNELS);
        }
    }
    return sum / f32($SIZE * $SIZE);

// It gathers as max-pooling's gradient does, and takes an equal share from each window.
#formula mean_pool_backward(*dy)
    let pixel = i / $CHANNELS;
    let image = pixel / ($HEIGHT * $WIDTH);
    let at = vec2u(pixel / $WIDTH % $HEIGHT, pixel % $WIDTH) + $PADDING;
    var sum = $V();
    for (var back = 0u; back < $OVERLAP * $OVERLAP; back++) {
        let window = at / $STRIDE - vec2u(back / $OVERLAP, back % $OVERLAP);
        if all(window < vec2u($OUT_HEIGHT, $OUT_WIDTH)) && all(at - window * $STRIDE < vec2u($SIZE)) {
            sum += $dy(((image * $OUT_HEIGHT + window.x) * $OUT_WIDTH + window.y) * $CHANNELS + i % $CHANNELS);
        }
    }
    return sum / f32($SIZE * $SIZE);
