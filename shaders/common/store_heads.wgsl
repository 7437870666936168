    // Stores `gradient` where common/heads.wgsl read from.
    $store_dheads(head, gradient.x);
    $store_dheads(head + {{ channels }}u, gradient.y);
    $store_dheads(head + {{ 2 * channels }}u, gradient.z);
