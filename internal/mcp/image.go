package mcp

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // For image.Decode.
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	_ "golang.org/x/image/webp" // For image.Decode.
	"golang.org/x/sync/semaphore"
)

// A model API that refuses an image refuses the rest of the conversation with it. These are the
// tightest of their common limits: the size is 5 MB once in base64.
const (
	maxImageSize = 3_750_000
	maxImageSide = 2000
)

// These bound the memory that all calls together take for large files and for pixels.
const (
	maxImageFile = 16 << 20
	maxDecoded   = 128 << 20
)

var (
	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

	largeFiles = semaphore.NewWeighted(2)
	decoding   = semaphore.NewWeighted(maxDecoded)
)

const smallerCopy = "Make a smaller copy with bash, and read that."

// takeImage sets an image of at most limit bytes that a model API accepts, or a note that says why there is none.
func (r *readResult) takeImage(ctx context.Context, limit int, open func() (io.ReadCloser, error)) error {
	if r.Size > maxImageFile {
		r.Note = fmt.Sprintf("An image of %d bytes, over the limit of %d. %s", r.Size, maxImageFile, smallerCopy)
		return nil
	}
	// All tenants share the slots, so none is held while a session's queue is waited for.
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	if r.Size > maxImageSize {
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if largeFiles.Acquire(waiting, 1) != nil {
			return fmt.Errorf("too many large images are being read. %s", smallerCopy)
		}
		defer largeFiles.Release(1)
	}
	content, err := io.ReadAll(io.LimitReader(file, r.Size))
	if err != nil {
		return err
	}
	unreadable := func(cause error) error {
		r.Note = fmt.Sprintf("A file of %d bytes that starts as %s, but is cut off, damaged or of a kind that cannot be shown: %.200v.", r.Size, r.MediaType, cause)
		return nil
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(content))
	if err != nil {
		return unreadable(err)
	}
	about := fmt.Sprintf("The image has %d by %d pixels", config.Width, config.Height)
	cost := float64(config.Width) * float64(config.Height) * bytesPerPixel(config, format, content)
	if cost == 0 || cost > maxDecoded {
		r.Note = fmt.Sprintf("%s, which cannot be shown. %s", about, smallerCopy)
		return nil
	}
	if err := decoding.Acquire(ctx, int64(cost)); err != nil {
		return err
	}
	defer decoding.Release(int64(cost))
	rest := bufio.NewReader(bytes.NewReader(content))
	picture, _, err := image.Decode(rest)
	if err != nil {
		return unreadable(err)
	}
	// Only a GIF's first frame has been read, and some APIs refuse one that has more.
	const gifTrailer = ';'
	next, _ := rest.ReadByte()
	if format == "gif" && next != gifTrailer {
		about += ", and this is its first frame"
	} else if len(content) <= limit && max(config.Width, config.Height) <= maxImageSide {
		r.image = content
		return nil
	}
	shown, err := r.fit(picture, limit, format != "jpeg")
	r.Note = fmt.Sprintf("%s. It is shown at %d by %d.", about, shown.X, shown.Y)
	return err
}

// bytesPerPixel is about the most that decoding takes.
func bytesPerPixel(config image.Config, format string, content []byte) float64 {
	const pngInterlace, jpegProgressive = 28, "\xff\xc2\x00"
	size := 4.0
	switch config.ColorModel {
	case color.RGBA64Model, color.NRGBA64Model, color.CMYKModel:
		size = 8
	}
	switch {
	case format == "jpeg" && bytes.Contains(content, []byte(jpegProgressive)):
		return 4 * size
	case format == "webp", format == "png" && content[pngInterlace] != 0:
		return 2 * size
	}
	return size
}

// fit sets the image to the best copy of picture that is within the limits.
func (r *readResult) fit(picture image.Image, limit int, lossless bool) (size image.Point, err error) {
	for side := maxImageSide; ; side /= 2 {
		small := shrink(picture, side)
		var encoded bytes.Buffer
		if lossless {
			r.MediaType, err = "image/png", png.Encode(&encoded, small)
		}
		if !lossless || encoded.Len() > limit {
			encoded.Reset()
			r.MediaType, err = "image/jpeg", jpeg.Encode(&encoded, onWhite(small), &jpeg.Options{Quality: 85})
		}
		if err != nil || encoded.Len() <= limit {
			r.image = encoded.Bytes()
			return small.Bounds().Size(), err
		}
	}
}

func shrink(picture image.Image, side int) image.Image {
	from := picture.Bounds()
	longest := max(from.Dx(), from.Dy())
	if longest <= side {
		return picture
	}
	small := image.NewRGBA(image.Rect(0, 0, max(1, from.Dx()*side/longest), max(1, from.Dy()*side/longest)))
	x, y := float64(small.Rect.Dx())/float64(from.Dx()), float64(small.Rect.Dy())/float64(from.Dy())
	// Scale would take 32 bytes for each pixel of a copy as tall as the original.
	draw.BiLinear.Transform(small, f64.Aff3{x, 0, -x * float64(from.Min.X), 0, y, -y * float64(from.Min.Y)}, picture, from, draw.Src, nil)
	return small
}

// onWhite is for JPEG, in which what is transparent would turn black.
func onWhite(picture image.Image) image.Image {
	flat := image.NewRGBA(picture.Bounds())
	draw.Draw(flat, flat.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, picture, flat.Rect.Min, draw.Over)
	return flat
}
