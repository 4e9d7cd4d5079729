//! Borrowed images, and where descriptors lie on them.

use crate::Result;
use crate::error::{check_length, check_value, count_rows};

/// Planes of pixels, by rows, nominally in [0, 1].
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pixels: &'a [f32],
    width: usize,
    height: usize,
}

impl<'a> Image<'a> {
    pub fn new(pixels: &'a [f32], width: usize, height: usize) -> Result<Self> {
        let channels = count_rows("the pixels", pixels.len(), width * height)?;
        check_value(channels > 0, "the number of channels", "positive", channels)?;
        Ok(Self { pixels, width, height })
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn channels(&self) -> usize {
        self.planes().len()
    }

    pub fn planes(&self) -> impl ExactSizeIterator<Item = &'a [f32]> + use<'a> {
        self.pixels.chunks_exact(self.width * self.height)
    }

    pub fn to_vec(&self) -> Vec<f32> {
        self.pixels.to_vec()
    }

    /// The pixels of its left-right mirror image.
    pub fn mirrored(&self) -> Vec<f32> {
        self.pixels.chunks_exact(self.width).flat_map(|row| row.iter().rev().copied()).collect()
    }

    /// An image of this size with other pixels.
    pub fn with_pixels<'b>(&self, pixels: &'b [f32]) -> Result<Image<'b>> {
        Image::new(pixels, self.width, self.height)
    }
}

/// Square patches, `step` pixels apart from the top left corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub columns: usize,
    pub lines: usize,
    pub step: usize,
    /// The side of a patch, in pixels.
    pub side: usize,
}

impl Grid {
    /// As many patches as fit in `image`, if any do.
    pub(super) fn fit(image: &Image, step: usize, side: usize) -> Option<Self> {
        let count = |pixels: usize| Some(pixels.checked_sub(side)? / step + 1);
        Some(Self { columns: count(image.width)?, lines: count(image.height)?, step, side })
    }

    pub fn count(&self) -> usize {
        self.columns * self.lines
    }

    /// The centres (x, y) of one line's patches, in [0, 1] from the top left.
    pub fn positions(&self, image: &Image, line: usize) -> Vec<[f32; 2]> {
        let centre = |index: usize, pixels: usize| {
            (2 * index * self.step + self.side) as f32 / (2 * pixels) as f32
        };
        let y = centre(line, image.height);
        (0..self.columns).map(|column| [centre(column, image.width), y]).collect()
    }
}

/// Writes the planes of grey, red against green, and yellow against blue, from RGB pixels
/// (van de Sande et al., PAMI 2010).
pub fn opponent_planes(pixels: &[[f32; 3]], out: &mut [f32]) -> Result<()> {
    check_length("the planes", out.len(), 3 * pixels.len())?;
    let (grey, colours) = out.split_at_mut(pixels.len());
    let (reddish, yellowish) = colours.split_at_mut(pixels.len());
    for (((grey, reddish), yellowish), [r, g, b]) in
        grey.iter_mut().zip(reddish).zip(yellowish).zip(pixels)
    {
        *grey = (r + g + b) * (1.0 / 3.0);
        *reddish = (r - g) * 0.5;
        *yellowish = (r + g) * 0.25 - b * 0.5;
    }
    Ok(())
}
