/*
 * image-cat IMAGE:/PATH - print a file from a disk image.
 *
 * This process never parses the image: keel starts a jailed helper for that.
 */
#include <keel/keel.h>
#include <stdio.h>

static int print(struct keel_file *file, struct keel_error *err)
{
	char chunk[64 * 1024];
	size_t got = sizeof(chunk);

	for (uint64_t offset = 0; got == sizeof(chunk) && !ferror(stdout); offset += got) {
		int rc = keel_file_read(file, offset, chunk, sizeof(chunk), &got, err);

		if (rc < 0)
			return rc;
		fwrite(chunk, 1, got, stdout);
	}
	return KEEL_OK;
}

int main(int argc, char **argv)
{
	struct keel_error err;
	struct keel_file *file;
	int rc;

	if (argc != 2) {
		fputs("usage: image-cat IMAGE:/PATH\n", stderr);
		return 2;
	}
	rc = keel_file_open(argv[1], NULL, &file, &err);
	if (rc == KEEL_OK)
		rc = print(file, &err);
	keel_file_close(file);

	if (rc < 0) {
		/* Unlike the strings in `err`, this text holds no bytes from the image. */
		fprintf(stderr, "image-cat: %s: %s\n", argv[1], keel_status_text(rc));
		return 1;
	}
	if (fflush(stdout) != 0 || ferror(stdout)) {
		perror("image-cat: standard output");
		return 1;
	}
	return 0;
}
