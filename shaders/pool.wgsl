// Pooling. Twin: src/reference/pool.rs.

// `choice` is the winner's place in its window, the first of any tie. Padding never wins.
#elementwise max_pool(*x) -> y, choice
    let pixel = i / {{ channels }}u;
    let image = pixel / {{ out_height * out_width }}u;
    let corner = vec2u(pixel / {{ out_width }}u % {{ out_height }}u, pixel % {{ out_width }}u) * {{ stride }}u - {{ padding }}u;
    var best = $V(-3e38);
    var choice = $V();
{% for place in range(size * size) %}
    {
        let at = corner + vec2u({{ place // size }}u, {{ place % size }}u);
        if all(at < vec2u({{ height }}u, {{ width }}u)) {
            let x = $x(((image * {{ height }}u + at.x) * {{ width }}u + at.y) * {{ channels }}u + i % {{ channels }}u);
            choice = select(choice, $V({{ place }}.0), x > best);
            best = max(best, x);
        }
    }
{% endfor %}
    $store_y(i, best);
    $store_choice(i, choice);

// The gradient where 2 x 2 windows tile the image. It scatters, so it can follow the store of `dy`.
#elementwise unpool(dy, choice) -> dx
    let window = i / {{ channels }}u;
    let corner = (window / {{ out_width }}u * {{ 2 * width }}u + window % {{ out_width }}u * 2u) * {{ channels }}u + i % {{ channels }}u;
    let dy = $dy(i);
    let choice = $choice(i);
{% for place in range(4) %}
    $store_dx(corner + {{ (place // 2 * width + place % 2) * channels }}u, select($V(), dy, choice == $V({{ place }}.0)));
{% endfor %}

// Gathers from each window that holds this pixel, so no two threads add to one element.
#formula max_pool_backward(*dy, *choice)
    let pixel = i / {{ channels }}u;
    let image = pixel / {{ height * width }}u;
    let at = vec2u(pixel / {{ width }}u % {{ height }}u, pixel % {{ width }}u) + {{ padding }}u;
    var dx = $V();
{% set overlap = (size + stride - 1) // stride %}
{% for back in range(overlap * overlap) %}
    {
        let window = at / {{ stride }}u - vec2u({{ back // overlap }}u, {{ back % overlap }}u);
        let place = at - window * {{ stride }}u;
        let inside = all(window < vec2u({{ out_height }}u, {{ out_width }}u)) && all(place < vec2u({{ size }}u));
        let source = select(0u, (image * {{ out_height }}u + window.x) * {{ out_width }}u + window.y, inside) * {{ channels }}u + i % {{ channels }}u;
        let mine = select(-1.0, f32(place.x * {{ size }}u + place.y), inside);
        dx += select($V(), $dy(source), $choice(source) == $V(mine));
    }
{% endfor %}
    return dx;

// Padding counts as zero. Used on features only, so it has no gradient.
#formula mean_pool(*x)
    let pixel = i / {{ channels }}u;
    let image = pixel / {{ out_height * out_width }}u;
    let corner = vec2u(pixel / {{ out_width }}u % {{ out_height }}u, pixel % {{ out_width }}u) * {{ stride }}u - {{ padding }}u;
    var sum = $V();
    for (var place = 0u; place < {{ size * size }}u; place++) {
        let at = corner + vec2u(place / {{ size }}u, place % {{ size }}u);
        if all(at < vec2u({{ height }}u, {{ width }}u)) {
            sum += $x(((image * {{ height }}u + at.x) * {{ width }}u + at.y) * {{ channels }}u + i % {{ channels }}u);
        }
    }
    return sum / {{ size * size }}.0;
