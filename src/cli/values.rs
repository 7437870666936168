//! Parsers for the values of options.

use std::{ops::RangeInclusive, str::FromStr};

use crate::{bench::Workload, reference::conv::Conv};

/// A number in a range.
pub fn within<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + std::fmt::Display + Clone,
{
    move |text| {
        text.trim().parse().ok().filter(|value| range.contains(value)).ok_or(format!(
            "expected a number from {} to {}",
            range.start(),
            range.end()
        ))
    }
}

fn sizes(text: &str) -> Result<Vec<usize>, String> {
    text.split([',', 'x']).map(within(1..=65_536)).collect()
}

pub fn workload(text: &str) -> Result<Workload, String> {
    match text {
        "small" => Ok(Workload::SMALL),
        "paper" => Ok(Workload::PAPER),
        "large" => Ok(Workload::LARGE),
        _ => {
            match sizes(text).as_deref() {
                Ok(&[channels, side, width, latent, batch]) if side >= 8 => {
                    Ok(Workload::new([channels, side.next_multiple_of(16), width, latent, batch]))
                }
                _ => Err("expected small, paper, large, or CHANNELS,SIDE,WIDTH,LATENT,BATCH with a side of at least 8"
                    .into()),
            }
        }
    }
}

pub fn image_shape(text: &str) -> Result<[usize; 3], String> {
    match sizes(text)?[..] {
        [height, width, channels @ (1 | 3)] => Ok([height, width, channels]),
        _ => Err("expected HEIGHT,WIDTH,CHANNELS, with 1 or 3 channels".into()),
    }
}

pub fn convolution(text: &str) -> Result<Conv, String> {
    let sizes = sizes(text)?;
    let (&[batch, height, width, inputs, outputs, size], stride @ ([] | [_])) =
        sizes.split_first_chunk().unwrap_or((&[0; 6], &[0; 2]))
    else {
        return Err("expected BATCH,HEIGHT,WIDTH,INPUTS,OUTPUTS,KERNEL[,STRIDE]".into());
    };
    let largest = [batch * height * width, size * size].map(|area| area.saturating_mul(inputs.max(outputs)));
    match size % 2 == 1 && largest[0].max(largest[1].saturating_mul(inputs.min(outputs))) <= 1 << 28 {
        true => Ok(Conv {
            batch,
            height,
            width,
            inputs,
            outputs,
            size,
            stride: stride.first().copied().unwrap_or(1),
            padding: size as isize / 2,
        }),
        false => Err("the kernel must be odd, and no tensor may be over 1 GiB".into()),
    }
}

/// `I/N`, with I from 0.
pub fn shard(text: &str) -> Result<(usize, usize), String> {
    let parsed = text.split_once('/').and_then(|(part, parts)| Some((part.parse().ok()?, parts.parse().ok()?)));
    parsed.filter(|(part, parts)| part < parts).ok_or("expected I/N, with I from 0 to N - 1".into())
}
