uint32 track
geometry_msgs/Point center            # Of the person's box, along the axes of the cloud's frame, in metres
geometry_msgs/Vector3 size
