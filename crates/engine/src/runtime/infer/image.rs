//! Shapes of the operators on pictures, boxes and sound.

use smallvec::smallvec;

use super::site::{Dim, Inferred, RuleTable, Site, ranked, unchanged};
use tensorscope_core::tensor::Shape;

pub const RULES: RuleTable = &[
    ("AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB RGBToHSV", unchanged),
    ("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate", |site| resized(site, 1)),
    ("ImageProjectiveTransformV2 ImageProjectiveTransformV3", |site| resized(site, 2)),
    ("CropAndResize", |site| {
        let [height, width] = fixed_sizes(site, 3);
        ranked([site.dims_of_rank(1, 2)?[0], height, width, site.dims_of_rank(0, 4)?[3]])
    }),
    ("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionWithOverlaps", |_| ranked([None])),
    ("NonMaxSuppressionV4", |site| Ok(smallvec![selection(site)?, Shape::fixed(&[])])),
    ("NonMaxSuppressionV5", |site| Ok(smallvec![selection(site)?, selection(site)?, Shape::fixed(&[])])),
    ("CombinedNonMaxSuppression", |site| {
        let batch = site.dims_of_rank(0, 4)?[0];
        let count = if site.attr_or("pad_per_class", false)? { None } else { site.size(3) };
        let (boxes, each) = (Shape::ranked([batch, count, Some(4)]), Shape::ranked([batch, count]));
        Ok(smallvec![boxes, each.clone(), each, Shape::ranked([batch])])
    }),
    ("DecodeBmp DecodeJpeg DecodePng", |site| ranked([None, None, positive(site, "channels")?])),
    ("DecodeAndCropJpeg", |site| {
        let [_, _, height, width] = fixed_sizes(site, 1);
        ranked([height, width, positive(site, "channels")?])
    }),
    ("DecodeGif", |_| ranked([None, None, None, Some(3)])),
    ("ExtractJpegShape", |_| ranked([Some(3)])),
    ("DecodeWav", |site| {
        let sound = Shape::ranked([positive(site, "desired_samples")?, positive(site, "desired_channels")?]);
        Ok(smallvec![sound, Shape::fixed(&[])])
    }),
    ("AudioSpectrogram", |site| {
        let (sound, window) = (site.dims_of_rank(0, 2)?, site.attr::<usize>("window_size")?);
        let stride = positive(site, "stride")?;
        let count = |(length, stride): (usize, usize)| length.checked_sub(window).map_or(0, |room| room / stride + 1);
        ranked([sound[1], sound[0].zip(stride).map(count), window.checked_next_power_of_two().map(|fft| fft / 2 + 1)])
    }),
    ("Mfcc", |site| {
        let dims = site.dims_of_rank(0, 3)?;
        ranked([dims[0], dims[1], Some(site.attr_or("dct_coefficient_count", 13)?)])
    }),
];

fn fixed_sizes<const N: usize>(site: &Site, input: usize) -> [Dim; N] {
    site.sizes(input).ok().and_then(|size| size.try_into().ok()).unwrap_or([None; N])
}

/// An attribute that leaves the size to the file unless it is positive.
fn positive(site: &Site, key: &str) -> Inferred<Dim> {
    Ok(usize::try_from(site.attr_or(key, 0i64)?).ok().filter(|&size| size > 0))
}

fn resized(site: &Site, size_input: usize) -> Inferred {
    let (dims, [height, width]) = (site.dims_of_rank(0, 4)?, fixed_sizes(site, size_input));
    ranked([dims[0], height, width, dims[3]])
}

fn selection(site: &Site) -> Inferred<Shape> {
    Ok(Shape::ranked([if site.attr_or("pad_to_max_output_size", false)? { site.size(2) } else { None }]))
}
