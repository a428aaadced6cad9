# With ingot on PATH:
#   make && build/classify ../shapes/triangle.bin

BUILD   = build
MODEL   = ../shapes/shapes.tflite
TARGET  = host
WEIGHTS = incbin
CFLAGS  = -O2 -march=native

GENERATED = $(addprefix $(BUILD)/shapes,.c _kernels.c _weights.c)

$(BUILD)/classify: $(BUILD)/classify.o $(GENERATED:.c=.o)
	$(CC) $^ -lm -o $@

$(BUILD)/classify.o: ../shapes/classify.c $(BUILD)/shapes.h
	$(CC) $(CFLAGS) -I$(BUILD) -c $< -o $@

# The assembler finds shapes_weights.bin through -I; shapes_weights.c changes whenever that does.
$(BUILD)/%.o: $(BUILD)/%.c
	$(CC) $(CFLAGS) -I$(BUILD) -c $< -o $@
$(BUILD)/shapes.o: $(BUILD)/shapes.h

# Ingot always touches the stamp, but leaves unchanged files alone. The empty recipe has Make look
# at their times again, so it compiles only those that changed.
$(GENERATED) $(BUILD)/shapes.h: $(BUILD)/shapes.stamp ;
$(BUILD)/shapes.stamp: $(MODEL) Makefile
	ingot compile $(MODEL) -t $(TARGET) --weights $(WEIGHTS) --name shapes -o $(BUILD) \
	    --stamp $@ --depfile $(BUILD)/shapes.d

-include $(BUILD)/shapes.d
