"""Image processing."""

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, uniform

catalogue = Catalogue()

BINOMIAL = np.array([1, 4, 6, 4, 1], f32) / 16


@lp.kernel
def greyscale(rgb, grey):
    x, y = lp.global_id(0), lp.global_id(1)
    if y < grey.shape[0] and x < grey.shape[1]:
        grey[y, x] = (77 * rgb[y, x, 0] + 150 * rgb[y, x, 1] + 29 * rgb[y, x, 2]) >> 8


@catalogue.add("greyscale")
def _(scale: Scale) -> Problem:
    h, w = scale.side(4320), scale.side(7680)
    return Problem(
        greyscale, (w, h), [integers(0, 256, (h, w, 3), np.uint8), np.zeros((h, w), np.uint8)], (h, w), 1, (32, 8)
    )


@lp.kernel
def blend(top, bottom):
    x, y = lp.global_id(0), lp.global_id(1)
    if y < top.shape[0] and x < top.shape[1]:
        alpha = top[y, x, 3]
        for c in range(3):
            bottom[y, x, c] = (top[y, x, c] * alpha + bottom[y, x, c] * (255 - alpha)) // 255


@catalogue.add("alpha blend")
def _(scale: Scale) -> Problem:
    h, w = scale.side(4001), scale.side(6003)
    return Problem(blend, (w, h), [integers(0, 256, (h, w, 4), np.uint8, seed) for seed in (0, 1)], (h, w), 1)


@lp.kernel
def blur(image, out):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = image.shape
    if y < h and x < w:
        total = 0.0
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                weight = BINOMIAL[dy + 2] * BINOMIAL[dx + 2]
                total += weight * image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)]
        out[y, x] = total


@catalogue.add("Gaussian blur")
def _(scale: Scale) -> Problem:
    h, w = scale.side(4000), scale.side(6000)
    return Problem(blur, (w, h), [uniform(h, w), np.zeros((h, w), f32)], (h, w), 1)


@lp.kernel
def sobel(a, edges):
    x, y = lp.global_id(0), lp.global_id(1)
    if y < 1 or x < 1 or y >= a.shape[0] - 1 or x >= a.shape[1] - 1:
        return
    gx = a[y - 1, x + 1] + 2 * a[y, x + 1] + a[y + 1, x + 1] - a[y - 1, x - 1] - 2 * a[y, x - 1] - a[y + 1, x - 1]
    gy = a[y + 1, x - 1] + 2 * a[y + 1, x] + a[y + 1, x + 1] - a[y - 1, x - 1] - 2 * a[y - 1, x] - a[y - 1, x + 1]
    edges[y, x] = abs(gx) + abs(gy)


@catalogue.add("Sobel")
def _(scale: Scale) -> Problem:
    h, w = scale.side(5001), scale.side(7001)
    return Problem(sobel, (w, h), [integers(0, 256, (h, w), np.uint8), np.zeros((h, w), np.int16)], (h, w), 1, (16, 16))


@lp.kernel
def median(image, out):
    x, y = lp.global_id(0), lp.global_id(1)
    if 0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1:
        window = lp.local.array(9, np.uint16)
        for k in range(9):
            window[k] = image[y + k // 3 - 1, x + k % 3 - 1]
        for i in range(1, 9):
            value, j = window[i], i
            while j > 0 and window[j - 1] > value:
                window[j] = window[j - 1]
                j -= 1
            window[j] = value
        out[y, x] = window[4]


@catalogue.add("median filter")
def _(scale: Scale) -> Problem:
    h, w = scale.side(3072), scale.side(4096)
    return Problem(median, (w, h), [integers(0, 4096, (h, w), np.uint16), np.zeros((h, w), np.uint16)], (h, w), 1)


@lp.kernel
def resize(image, out, step):
    x, y = lp.global_id(0), lp.global_id(1)
    if y < out.shape[0] and x < out.shape[1]:
        u, v = f32(x) * step, f32(y) * step
        x0, y0 = int(u), int(v)
        x1, y1 = min(x0 + 1, image.shape[1] - 1), min(y0 + 1, image.shape[0] - 1)
        s, t = u - x0, v - y0
        upper = image[y0, x0] * (1 - s) + image[y0, x1] * s
        lower = image[y1, x0] * (1 - s) + image[y1, x1] * s
        out[y, x] = upper * (1 - t) + lower * t


@catalogue.add("bilinear resize")
def _(scale: Scale) -> Problem:
    h, w = scale.side(3000), scale.side(4000)
    rows, columns = h * 8 // 5, w * 8 // 5
    args = [uniform(h, w), np.zeros((rows, columns), f32), f32(0.625)]
    return Problem(resize, (columns, rows), args, (h, w, rows, columns), 1)


@lp.kernel
def tone_map(raw, curve, out):
    i = lp.global_id(0)
    if i < raw.size:
        out[i] = curve[raw[i]]


@catalogue.add("tone curve")
def _(scale: Scale) -> Problem:
    n = scale.length(50_000_017)
    curve = (255 * np.linspace(0, 1, 4096) ** 0.45).astype(np.uint8)
    return Problem(tone_map, (n,), [integers(0, 4096, n, np.uint16), curve, np.zeros(n, np.uint8)], (n,), 2, (256,))


@lp.kernel
def halve(even, odd, out):
    x, y = lp.global_id(0), lp.global_id(1)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = 0.5 * (even[y, x] + odd[y, x])


@catalogue.add("strided views")
def _(scale: Scale) -> Problem:
    h, w = scale.side(4096), scale.side(3000)
    args = [uniform(2 * h, 2 * w), uniform(2 * h, 2 * w, seed=1), np.zeros((h, w), f32)]
    return Problem(halve, (w, h), args, (h, w), 2, views={0: np.s_[::2, ::2], 1: np.s_[1::2, 1::2]})
